from "units.td" import SCALE

struct Box { width: f32, height: f32 }

fn area(box: Box) -> f32 { box.width * box.height * SCALE }

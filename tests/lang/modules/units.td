import shapes

const SCALE = 10

fn unit_box() { shapes.Box(1, 1) }

struct Point { x: f32, height: f32 }
struct Other { x: f32, height: f32 }

fn norm1(p: Point) { p.x }
fn missing() { Point(x=1) }        # error: needs a value for `height`
fn unknown(p: Point) { p.heigth }  # error: did you mean `height`?
fn nominal(o: Other) { norm1(o) }  # error: must be Point
fn arguments(p: Point[3]) { p }    # error: has 0 parameters

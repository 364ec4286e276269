fn takes(x: f32[N], n: i32) { x }
fn floats(x: f64[N]) { takes(x, 1) }            # error: convert it with `f32(...)`
fn integers(x: f32[N], n: i64) { takes(x, n) }  # error: convert it with `i32(...)`
fn literal(x: f32[N]) { takes(x, 1.5) }         # error: narrow

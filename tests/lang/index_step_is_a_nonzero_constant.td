fn zero(x: f32[N]) { x[::0] }             # error: step cannot be 0
fn varying(x: f32[N], k: i64) { x[::k] }  # error: must be known at compile time

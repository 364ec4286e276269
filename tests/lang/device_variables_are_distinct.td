fn two(a: f32[N] on D, b: f32[N] on E) { a + b }  # error: is on E
fn result(a: f32[N] on D) -> f32[N] on cpu { a }  # error: is on D

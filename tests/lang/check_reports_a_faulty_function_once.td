fn faulty(x: f32[N]) { x[0, 0] }  # error: too many subscripts
fn caller() { faulty([1, 2]) }

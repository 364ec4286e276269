fn add(a: f32[N] on D, b: f32[N] on D) -> f32[N] on D { a + b }
fn f(a: f32[N] on cpu, b: f32[N] on cuda) { add(a, b) }  # error: `b` of `add` is on cpu

fn add(a: f32[N] on cpu, b: f32[N] on cuda) { a + b }  # error: `a` (f32[N]) is on cpu, but `b` (f32[N]) is on cuda
fn origin(a: f32[N] on cpu, b: f32[N] on cuda) { a * b }  # error: cuda comes from here
fn mend(a: f32[N] on cuda, b: f32[N] on cpu) { a - b }  # error: `b.to(cuda)`

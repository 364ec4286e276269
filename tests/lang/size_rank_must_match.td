fn rows(x: f32[M, N]) { x }
fn f(v: f32[K]) { rows(v) }  # error: `x` of `rows` must be f32[M, N], but this is `v` (f32[K])

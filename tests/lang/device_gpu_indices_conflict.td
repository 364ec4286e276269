fn f(a: f32[N] on cuda:0, b: f32[N] on cuda:1) { a + b }  # error: is on cuda:1

fn f(x: f32[N]) { x.T }  # error: `x` (f32[N]) has rank 1

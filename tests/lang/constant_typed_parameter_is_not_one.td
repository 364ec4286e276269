fn f(x: f32[M, N], axis: i64) { sum(x, axis=axis) }  # error: a typed parameter

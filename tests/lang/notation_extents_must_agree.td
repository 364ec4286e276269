fn f(a: f32[M], b: f32[N]) { (a[i] + b[i] for i) }  # error: `i` runs over both `a` (f32[M]) and `b` (f32[N])

fn f(c: bool, x: f32[N]) { if c { x } else { sum(x) } }  # error: one path gives f32[N] and the other f32

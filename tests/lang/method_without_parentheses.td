fn f(x: f32[N]) { x.sum }  # error: write `.sum()`

fn unnamed(x: f32[N]) { x[x > 0][0, 0] }  # error: (f32[_])

fn remainder(x: f32[N]) { x[:N % 3][0, 0] }  # error: (f32[N % 3])

fn whole_float(x: f32[N]) { x[1.0] }  # error: but this is 1.0

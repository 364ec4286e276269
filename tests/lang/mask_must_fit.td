fn f(x: f32[N], keep: bool[M]) { x[keep] }  # error: sizes differ: M and N: the mask `keep`

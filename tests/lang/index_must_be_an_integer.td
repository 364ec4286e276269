fn real(x: f32[N]) { x[N / 2] }  # error: `//` divides integers
fn reals(x: f32[N]) { x[x] }     # error: a subscript must be an integer
fn many(x: f32[N]) { x[0, 0] }   # error: too many subscripts

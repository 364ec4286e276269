fn size(inout x: f32[N]) { x[1:] = x }         # error: sizes differ: N and N - 1
fn rank(inout x: f32[N]) { x[0] = ones([N]) }  # error: fewer axes
fn narrow(inout x: i64[N]) { x[0] = 0.5 }      # error: would be narrowed
fn list() { var x = [1, 2]; x[1:] = 0 }        # error: `tensor(list)`

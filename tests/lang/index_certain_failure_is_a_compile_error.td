fn element(x: f32[10]) { x[13] }     # error: index 13 is out of range for `x`, whose size is 10
fn size(x: f32[N]) { x[N] }          # error: index N is out of range
fn slice(x: f32[4]) { x[2:9] }       # error: the slice 2:9 is out of range
fn crossed(x: f32[4]) { x[3:1] }     # error: the slice 3:1 is out of range
fn backward(x: f32[4]) { x[4::-1] }  # error: a backward slice needs

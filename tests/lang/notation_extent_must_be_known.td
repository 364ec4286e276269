fn shifted(x: f32[N]) { (x[i + 1] for i) }               # error: the extent of `i` is unknown
fn inner(x: f32[N]) { ({ let y = x * 2; y[i] } for i) }  # error: the extent of `i` is unknown

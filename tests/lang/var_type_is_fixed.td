fn rank(x: f32[N]) { var y = x; y = 0 }               # error: `y` must be f32[N]
fn size(x: f32[N]) { var y = x; y = concat([x, x]) }  # error: declared `_`
fn narrow() { var n = 0; n = 0.5 }                    # error: narrow
fn divide() { var n = 4; n /= 2 }                     # error: narrow
fn kind() { var s = "a"; s = 1 }                      # error: must be str
fn static() { var t = f32; t = f64 }                  # error: fixed at compile time

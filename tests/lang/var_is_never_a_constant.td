fn axis(x: f32[N]) { var a = 0; sum(x, axis=a) }            # error: must be known at compile time
fn both_arms() { var c = true; if c { 1 } else { "one" } }  # error: must give one type

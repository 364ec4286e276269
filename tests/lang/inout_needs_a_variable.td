fn bump(inout x: f32[N]) { x += 1 }
fn with_let() { let x = ones([2]); bump(x) }              # error: not a `var`
fn temporary() { bump(ones([2])) }                        # error: needs a variable
fn converted() { var x = ones([2], dtype=f16); bump(x) }  # error: never converted
fn mapped() { map(bump, (ones([2]),)) }                   # error: must be called directly

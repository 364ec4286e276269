fn with_let() { let x = 1; x = 2 }               # error: declare it with `var`
fn parameter(x: f32[N]) { x[0] = 2 }             # error: mark it `inout`
fn counter() { for i in range(3) { i = 0 } }     # error: cannot assign to `i`
fn undeclared() { total = 0 }                    # error: unknown name `total`
fn property() { var x = ones([2, 2]); x.T = x }  # error: cannot assign to `T`

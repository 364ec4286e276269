fn first(x) { x[0] }  # error: in this call of `first`
fn never_called(x) { x + unknown_name }
fn fine() { first([1]) }
fn wrong() { first(1.0) }

fn add(a: T[N], b: T[N]) { a + b }
fn f(a: f32[N], b: f64[N]) { add(a, b) }  # error: narrow

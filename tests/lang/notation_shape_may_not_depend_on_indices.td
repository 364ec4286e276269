fn slice(x: f32[N]) { (x[:i] for i < N) }     # error: changes from one index to the next
fn triangle(n: i64) { (1 for i < n, j < i) }  # error: changes from one index to the next

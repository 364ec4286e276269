fn add(a: f32[..B], b: f32[..B]) { a + b }
fn ranks(a: f32[N]) { add(a, a[none]) }       # error: must be f32[..B]
fn sizes(a: f32[M], b: f32[N]) { add(a, b) }  # error: sizes differ: M and N

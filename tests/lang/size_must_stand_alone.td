fn shifted(x: f32[N + 1]) { x }       # error: nothing says what `N` is
fn result(x: f32[N]) -> f32[M] { x }  # error: nothing says what `M` is

fn never_called(a: f32[M], b: f32[N]) { a + b }  # error: sizes differ: M and N

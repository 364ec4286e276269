fn f(left: f32[M, K], right: f32[N, P]) {
  left @ right  # error: sizes differ: K and N: the last axis of `left` (f32[M, K])
}

fn g(x: f32[N]) { mean(x, axis=1) }  # error: axis 1 is out of range

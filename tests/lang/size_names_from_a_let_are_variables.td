fn f(x: f32[N]) {
  let kept: f32[K] = x[x > 0]
  kept + x  # error: sizes differ: K and N
}

fn f(x: f32[N]) {
  let sum = sum(x)
  sum(x)  # error: `core.sum`
}

fn f(c: bool) {
  let g = if c { |x| x } else { |x| -x }  # error: a function must be known at compile time
  g(1)
}

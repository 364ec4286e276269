fn sum_dropped(x: f32[N]) {
  x + 1  # error: never used
  print(x)
}

fn comparison(n: i64) {
  var a = n
  a == 2  # error: `=` assigns
  print(a)
}

fn without_else(n: i64) { if n > 0 { 1 } }  # error: never used

fn loud(x) {
  var y = x
  for i in range(2) { print("step", i); y = y * x }
  y
}

fn announced(x) { print("default"); x }

fn scaled(x: f64, by=announced(x)) { x * by }

fn main() {
  print(grad(scaled)(3))
  # expect: default
  # expect: 6.0
  print(grad(loud)(2.0))
  # expect: step 0
  # expect: step 1
  # expect: 12.0
}

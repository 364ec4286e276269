fn loud(x) {
  var y = x
  for i in range(2) { print("step", i); y = y * x }
  y
}

fn main() {
  print(grad(loud)(2.0))
  # expect: step 0
  # expect: step 1
  # expect: 12.0
}

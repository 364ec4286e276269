fn main() {
  var short = true
  let x = if short { arange(2) } else { arange(5) }
  print(x, x.shape)  # expect: [0, 1] [2]
}

fn main() {
  let x = tensor([1e-38, nan, inf])
  print(x / 1024 > 0, x == x, x - x, x * 0)  # expect: [true, false, true] [true, false, true] [0.0, nan, nan] [0.0, nan, nan]
}

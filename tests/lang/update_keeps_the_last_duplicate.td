fn main() {
  var x = zeros([3], dtype=i64)
  x[arange(37) % 2] = arange(37)
  print(x)  # expect: [36, 35, 0]
}

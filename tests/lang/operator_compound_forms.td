fn main() {
  var x = 7
  x += 3
  x -= 1
  x *= 4
  x //= 3
  x %= 7
  x **= 2
  print(x)  # expect: 25
  x <<= 2
  x >>= 1
  x |= 1
  x &= 15
  x ^= 6
  print(x)  # expect: 5
  var m = tensor([[1.0, 2.0], [0.0, 1.0]])
  m @= m
  m /= 2
  print(m)  # expect: [[0.5, 2.0], [0.0, 0.5]]
}

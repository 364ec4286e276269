fn main() {
  var b = tensor([1, 2, 3, 4])
  b[1:] = b[:3]
  print(b)  # expect: [1, 1, 2, 3]
  var x = arange(37)
  for _ in range(2) { x[1:] = x[:-1] }
  print(all(x == maximum(arange(37) - 2, 0)))  # expect: true
  var y = arange(37)
  for _ in range(3) { y[:] = y[::-1] }
  print(all(y == 36 - arange(37)))  # expect: true
}

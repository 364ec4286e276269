fn main() {
  var (a, b) = (1, 2)
  (a, b) = (b, a + b)
  var x = tensor([1, 2, 3])
  (x[0], x[2], _) = (x[2], x[0], 5)
  print(a, b, x)  # expect: 2 3 [3, 2, 1]
}

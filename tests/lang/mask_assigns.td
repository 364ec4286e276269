fn main() {
  var x = tensor([1, -2, 3, -4])
  x[x < 0] = 0
  print(x)  # expect: [1, 0, 3, 0]
  x[x > 0] = [7, 8]
  x[x == 0] += 1
  x[x > 1] *= 2
  print(x)  # expect: [14, 1, 16, 1]
}

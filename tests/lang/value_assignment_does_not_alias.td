fn main() {
  let a = tensor([1, 2, 3])
  var b = a
  b[0] = 9
  let c = b
  b[1] = 8
  print(a, b, c)  # expect: [1, 2, 3] [9, 8, 3] [9, 2, 3]
}

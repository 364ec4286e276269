fn main() {
  var a = arange(4)
  let head = a[:2]
  for i in range(4) { a[i] = 7 }
  print(head, a)  # expect: [0, 1] [7, 7, 7, 7]
}

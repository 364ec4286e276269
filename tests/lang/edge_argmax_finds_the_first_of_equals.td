fn main() {
  var x = zeros([37])
  print(argmax(x), argmin(x))  # expect: 0 0
  x[[9, 17, 36]] = 1
  print(argmax(x))  # expect: 9
}

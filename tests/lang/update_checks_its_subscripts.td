fn main() {
  var x = zeros([3])
  for i in range(4) { x[i] = 1 }  # error: index 3 is out of range
  print(x)
}

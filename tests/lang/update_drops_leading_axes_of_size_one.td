fn main() {
  var x = zeros([2, 2], dtype=i64)
  x[0] = [[1, 2]]
  x[1, 1] = [3]
  print(x)  # expect: [[1, 2], [0, 3]]
}

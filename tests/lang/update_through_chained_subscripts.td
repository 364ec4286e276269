fn main() {
  var x = zeros([2, 3], dtype=i64)
  for i in range(2) { x[i][i + 1] = 7 }
  x[1][:2][0] += 1
  print(x)  # expect: [[0, 7, 0], [1, 0, 7]]
}

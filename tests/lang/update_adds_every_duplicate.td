fn main() {
  var x = zeros([3], dtype=i64)
  x[[0, 2, 0, 0]] += [1, 2, 3, 4]
  x[[1, 1]] -= 1
  print(x)  # expect: [8, -2, 2]
}

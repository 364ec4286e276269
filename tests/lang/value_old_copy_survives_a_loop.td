fn main() {
  var a = zeros([3], dtype=i64)
  var before = a
  for i in range(3) {
    before = a
    a[i] = i + 1
  }
  print(before, a)  # expect: [1, 2, 0] [1, 2, 3]
}

fn main() {
  var n = 2
  print([1, n] == [1, 2], (1, 2) != (1, 3), [1] == [1, 2])  # expect: true true false
  print(zeros([2, 3]).shape == [2, 3])                      # expect: true
}

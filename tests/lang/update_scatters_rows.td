fn main() {
  var sums = zeros([2, 2])
  sums[[1, 0, 1]] += [[1, 2], [3, 4], [5, 6]]
  print(sums)  # expect: [[3.0, 4.0], [6.0, 8.0]]
}

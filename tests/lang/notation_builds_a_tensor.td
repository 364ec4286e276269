fn main() {
  print((10 * i + j for i < 2, j < 3), (1.5 for _ < 2))  # expect: [[0, 1, 2], [10, 11, 12]] [1.5, 1.5]
}

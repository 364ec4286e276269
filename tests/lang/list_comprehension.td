fn main() {
  print([i * i for i in range(4)], [a + b for (a, b) in zip([1, 2], (3, 4))])  # expect: [0, 1, 4, 9] [4, 6]
}

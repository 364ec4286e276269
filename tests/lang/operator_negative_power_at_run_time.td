fn main() {
  print((2 ** k for k < 3), (2.0 ** -k for k < 3))  # expect: [1, 2, 4] [1.0, 0.5, 0.25]
  for k in range(1, 3) { print(2 ** -k) }           # error: the negative power -1
}

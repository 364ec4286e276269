fn main() {
  print((1), (1,), ((1, 2)))  # expect: 1 (1,) (1, 2)
}

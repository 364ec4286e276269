fn main() {
  for (i, item) in enumerate((1, "two", [3])) { print(i, item) }  # expect: 0 1
  # expect: 1 two
  # expect: 2 [3]
}

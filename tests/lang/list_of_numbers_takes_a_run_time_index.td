fn main() {
  for i in range(2) { print([10, 20][i]) }  # expect: 10
  # expect: 20
}

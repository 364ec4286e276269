fn main() {
  for n in range(3) { print(arange(n)[::-1]) }  # expect: []
  # expect: [0]
  # expect: [1, 0]
}

fn main() {
  let a = 1
  let b = 2
  print(a + b)  # expect: 3
}

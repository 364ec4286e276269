fn main() {
  let x = 1
  let x = x + 1
  { let x = 10; print(x) }  # expect: 10
  print(x)                  # expect: 2
}

fn main() {
  let (a, b) = (tensor([true, false]), tensor([true, true]))
  print(a + b, a * b, a + 1, true + true)  # expect: [true, true] [true, false] [2, 1] 2
}

fn main() {
  let x = tensor([1, 2, 3])
  print(x < 2, x <= 2)   # expect: [true, false, false] [true, true, false]
  print(x > 2, x >= 2)   # expect: [false, false, true] [false, true, true]
  print(x == 2, x != 2)  # expect: [false, true, false] [true, false, true]
}

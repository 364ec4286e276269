fn main() {
  let x = tensor([1.9, -1.9, 0.0])
  print(i32(x), x.to(bool), x.to(f64).dtype, u8(i32([257, -1])))  # expect: [1, -1, 0] [true, true, false] f64 [1, 255]
}

fn main() {
  print((u8([1]) + 1).dtype, (f16([1]) * 2.5).dtype, (i32([1]) * 2.5).dtype)  # expect: u8 f16 f32
  print((tensor([true]) + 1).dtype, f64([1]) * 0.1)                           # expect: i64 [0.1]
}

fn main() {
  print((f32([1, 2]) + f64(1)).dtype, (u8([1]) + i64(1)).dtype)  # expect: f64 i64
}

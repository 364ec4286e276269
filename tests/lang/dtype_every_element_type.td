fn main() {
  for t in [bool, u8, i8, i16, i32, i64, u32, u64, f16, bf16, f32, f64] {
    print(t, t(arange(3)) * t(2))
  }
  # expect: bool [false, true, true]
  # expect: u8 [0, 2, 4]
  # expect: i8 [0, 2, 4]
  # expect: i16 [0, 2, 4]
  # expect: i32 [0, 2, 4]
  # expect: i64 [0, 2, 4]
  # expect: u32 [0, 2, 4]
  # expect: u64 [0, 2, 4]
  # expect: f16 [0.0, 2.0, 4.0]
  # expect: bf16 [0.0, 2.0, 4.0]
  # expect: f32 [0.0, 2.0, 4.0]
  # expect: f64 [0.0, 2.0, 4.0]
}

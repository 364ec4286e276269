fn main() {
  let both = |a, b| (a([1]) + b([1])).dtype
  print(both(u8, i8), both(u8, i16), both(u32, i32), both(u8, u64), both(bool, i8))  # expect: i16 i16 i64 u64 i8
}

fn main() {
  let both = |a, b| (a([1]) + b([1])).dtype
  print(both(f32, f64), both(f16, f32), both(f16, bf16), both(i64, f16), both(bool, bf16))  # expect: f64 f32 f32 f16 bf16
}

fn main() {
  var (n, x) = (1, 0.1)
  print(n.dtype, x.dtype, f64(x), (u8([1]) + n).dtype)  # expect: i64 f32 0.10000000149011612 i64
}

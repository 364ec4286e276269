fn scaled(x: f16[N]) { x * N }

fn main() {
  print(scaled([1, 2]).dtype, (u8(1) + i for i < 2).dtype)  # expect: f16 u8
  for i in range(1) { print((i8([1]) + i).dtype) }          # expect: i8
}

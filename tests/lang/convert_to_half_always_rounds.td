fn main() {
  let x = tensor([2049.0, 257.0, 1e5])
  print(f32(f16(x)), f32(bf16(x)))  # expect: [2048.0, 257.0, inf] [2048.0, 256.0, 99840.0]
}

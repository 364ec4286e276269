fn main() {
  print(f32(sum(ones([5000], dtype=f16))), f32(cumsum(ones([512], dtype=bf16))[-1]))  # expect: 5000.0 512.0
  print(f16([7000]) / 70000)  # expect: [0.1]
}

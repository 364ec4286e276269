fn main() {
  # Summed in f16, the gradient would stop at 2048.
  let g = grad(|s| sum(f32(s * ones([3000], f16))))(ones([1], f16))
  print(g.dtype, g)  # expect: f16 [3000.0]
}

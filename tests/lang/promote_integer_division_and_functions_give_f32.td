fn main() {
  let x = tensor([1, 4])
  print(x / 2, (x / x).dtype, mean(x).dtype, sqrt(x), floor(x))  # expect: [0.5, 2.0] f32 f32 [1.0, 2.0] [1, 4]
}

fn main() {
  save("x.npy", ones([2, 3]))
  let x: f32[N, 4] = load("x.npy")  # error: sizes differ: 4 and 3
  print(x)
}

fn main() {
  let x: f32[N] = load("absent.npy")  # error: absent.npy
  print(x)
}

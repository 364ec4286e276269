fn main() {
  print(exists("x.npy"))  # expect: false
  save("x.npy", reshape(arange(6), [2, 3]))
  let x: i64[N, 3] = load("x.npy")
  print(exists("x.npy"), N, x)  # expect: true 2 [[0, 1, 2], [3, 4, 5]]
}

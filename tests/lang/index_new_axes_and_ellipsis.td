fn main() {
  let x = reshape(arange(8), [2, 2, 2])
  print(x[..., 0], x[1, ..., 1], x[...].shape)  # expect: [[0, 2], [4, 6]] [5, 7] [2, 2, 2]
  print(x[:, none].shape, x[none, ..., none].shape, tensor(3)[none])  # expect: [2, 1, 2, 2] [1, 2, 2, 2, 1] [3]
}

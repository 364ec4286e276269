fn main() {
  let x = tensor([[1, 2], [3, 4]])
  for axis in [0, 1] { print(sum(x, axis=axis)) }  # expect: [4, 6]
  # expect: [3, 7]
}

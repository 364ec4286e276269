fn main() {
  let x = tensor([[1, -2], [-3, 4], [5, 6]])
  print(x[x > 0], x[x > 9], x[x[:, 0] > 0])  # expect: [1, 4, 5, 6] [] [[1, -2], [5, 6]]
  print(x[:, [false, true]])                 # expect: [[-2], [4], [6]]
}

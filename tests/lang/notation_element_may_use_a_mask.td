fn main() {
  let x = tensor([[1, -2, 3], [-4, -5, 6]])
  print((sum(x[i][x[i] > 0]) for i))  # expect: [4, 6]
}

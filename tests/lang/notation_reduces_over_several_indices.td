fn main() {
  let x = tensor([[1, 5], [3, 4]])
  print(sum(x[i, j] * x[j, i] for i, j), max(x[i, i] for i), argmax(-x[1, j] for j))  # expect: 47 4 0
}

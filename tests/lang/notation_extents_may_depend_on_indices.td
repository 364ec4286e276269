fn main() {
  let x = tensor([1, 2, 3, 4])
  print((sum(x[k] for k < j) for j < 5))          # expect: [0, 1, 3, 6, 10]
  print((max(x[:i + 1]) * sum(x[i:]) for i < 4))  # expect: [10, 18, 21, 16]
}

fn main() {
  let (x, y) = (tensor([1, 2]), tensor([1, 2, 3]))
  print((x[i] * sum(y[i] for i) for i))  # expect: [6, 12]
}

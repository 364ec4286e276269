fn main() {
  let x = tensor([[1, 2], [3, 4]])
  for (i, (row, weight)) in enumerate(zip(x, tensor([10, 100]))) { print(i, row * weight) }
  # expect: 0 [10, 20]
  # expect: 1 [300, 400]
}

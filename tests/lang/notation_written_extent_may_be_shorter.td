fn main() {
  let x = tensor([1, 2, 3])
  print((x[i] + x[i + 1] for i < 2))  # expect: [3, 5]
}

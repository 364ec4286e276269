fn main() {
  let x = tensor([1, -2, 3])
  print(x[x > 0] + [10, 20])  # expect: [11, 23]
  print(x[x > 2] + [10, 20])  # error: sizes differ: 1 and 2
}

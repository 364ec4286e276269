fn main() {
  let x = tensor([1, 2])
  let sum = 10
  print(x.sum() + sum)  # expect: 13
}

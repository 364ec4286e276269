fn main() {
  let x = arange(5)
  for k in range(1, 3) { print(x[-k], x[-k:], x[:-k]) }  # expect: 4 [4] [0, 1, 2, 3]
  # expect: 3 [3, 4] [0, 1, 2]
  print(x[-tensor([1, 5])])  # expect: [4, 0]
}

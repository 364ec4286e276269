fn main() {
  let x = arange(3)
  for n in range(3, 5) { print(x[:n]) }  # error: the slice 0:4 is out of range
  # expect: [0, 1, 2]
}

fn main() {
  let x = tensor([1, 2, 3])
  print((where(x[i] > 0, x[i - 1], 0) for i))  # error: index -1 is out of range
}

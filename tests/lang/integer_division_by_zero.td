fn main() {
  print(tensor([1.0, 0.0]) / 0)  # expect: [inf, nan]
  print(6 % (arange(19) - 18))   # error: integer division by zero
}

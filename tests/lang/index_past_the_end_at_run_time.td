fn main() {
  let x = zeros([2, 10])
  for i in range(9, 14, 4) { print(x[1, i]) }  # error: index 13 is out of range for axis 1 of `x`, whose size is 10
  # expect: 0.0
}

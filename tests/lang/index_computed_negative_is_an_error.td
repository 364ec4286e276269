fn main() {
  let x = arange(5)
  for i in range(2) { print(x[i - 1]) }  # error: index -1 is out of range for `x`, whose size is 5
}

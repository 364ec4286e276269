fn main() {
  for n in range(0, -2, -1) { print(zeros([n])) }  # error: cannot be negative, but this is -1
  # expect: []
}

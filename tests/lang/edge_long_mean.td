fn main() {
  print(mean(ones([2 ** 25])))  # expect: 1.0
}

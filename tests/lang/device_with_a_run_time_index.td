fn main() {
  for i in range(2) { print(device("cuda", i), device("cuda", i) == cuda:1) }  # expect: cuda:0 false
  # expect: cuda:1 true
}

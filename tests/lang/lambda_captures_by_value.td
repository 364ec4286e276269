fn main() {
  var x = 1
  let f = || x
  x = 2
  print(f(), x)  # expect: 1 2
}

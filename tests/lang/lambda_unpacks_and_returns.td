fn main() {
  let f = |(a, b), _| { if a > b { return a }; b }
  var n = 3
  print(f((n, 2), none), f((n, 7), none))  # expect: 3 7
}

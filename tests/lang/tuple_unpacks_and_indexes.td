fn main() {
  let t = (1, (2.5, "x"), none)
  let (a, (b, _), c) = t
  print(a, b, c, t[1][1], t[-1], len(t))  # expect: 1 2.5 none x none 3
}

fn main() {
  var (x, n) = (zeros([2]), 0)
  for i in range(3) {
    let (a, b) = if i == 0 { x[0] = 1; (1, 2) } else if i == 1 { n = 5; (3, 4) } else { (5, 6) }
    n += a * b
  }
  print(x, n)  # expect: [1.0, 0.0] 47
}

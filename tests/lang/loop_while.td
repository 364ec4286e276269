fn main() {
  var (n, steps) = (27, 0)
  while n != 1 {
    n = if n % 2 == 0 { n // 2 } else { 3 * n + 1 }
    steps += 1
  }
  while false { steps = 0 }
  print(steps)  # expect: 111
}

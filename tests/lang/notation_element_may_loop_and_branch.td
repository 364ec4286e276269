fn collatz_steps(start: i64) -> i64 {
  var (n, steps) = (start, 0)
  while true {
    if n == 1 { return steps }
    if n % 2 == 0 { n //= 2 } else { n = 3 * n + 1 }
    steps += 1
  }
}

fn main() {
  print((collatz_steps(i + 1) for i < 11))  # expect: [0, 1, 7, 2, 5, 8, 16, 3, 19, 6, 14]
}

fn bump(inout n: i64) { n += 1 }

fn bump_until(inout n: i64, limit: i64) -> bool {
  for _ in range(3) {
    if n >= limit { return true }
    bump(n)
  }
  false
}

fn main() {
  var n = 0
  print(bump_until(n, 5), n)  # expect: false 3
  print(bump_until(n, 5), n)  # expect: true 5
}

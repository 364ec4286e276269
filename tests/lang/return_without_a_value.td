fn report(n: i64) {
  if n == 0 { return }
  print(n)
}

fn main() {
  for n in range(2) { report(n) }  # expect: 1
}

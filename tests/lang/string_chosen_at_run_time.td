fn parity(n: i64) -> str { if n % 2 == 0 { "even" } else { "odd" } }

fn main() {
  for i in range(2) { print(parity(i)) }  # expect: even
  # expect: odd
}

fn bump(inout n: i64) { n += 1 }

fn main() {
  var n = 0
  for _ in range(3) {
    let abs = bump
    abs(n)
  }
  print(n)  # expect: 3
}

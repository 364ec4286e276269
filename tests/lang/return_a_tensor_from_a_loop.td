fn before_zero(x: i64[N]) -> i64[_] {
  for i in range(N) {
    if x[i] == 0 { return x[:i] }
  }
  x
}

fn main() {
  print(before_zero([4, 5, 0, 6]), before_zero([1, 2]))  # expect: [4, 5] [1, 2]
}

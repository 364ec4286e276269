fn find(x: i64[M, N], wanted: i64) -> (i64, i64) {
  for i in range(M) {
    for j in range(N) {
      if x[i, j] == wanted { return (i, j) }
    }
  }
  (-1, -1)
}

fn main() {
  print(find([[1, 2], [3, 4]], 3), find([[1, 2], [3, 4]], 5))  # expect: (1, 0) (-1, -1)
}

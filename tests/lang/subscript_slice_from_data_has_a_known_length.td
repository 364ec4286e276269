fn windows(x: i64[N], wide: i64[M], narrow: i32[M]) -> (i64[M, 2], i64[M, 3]) {
  ((x[wide[i] % 4:wide[i] % 4 + 2] for i), (x[narrow[i] - 1:narrow[i] + 2] for i))
}

fn main() {
  let (pairs, triples) = windows(arange(6) * 10, [7, -3], i32(tensor([1, 4])))
  print(flatten(pairs), flatten(triples))  # expect: [30, 40, 10, 20] [0, 10, 20, 30, 40, 50]
}

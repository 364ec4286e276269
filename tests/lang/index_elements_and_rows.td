fn main() {
  let x = reshape(arange(6), [2, 3])
  print(x[1, 2], x[1], x[1][0], x[:, 1], x[u8(1), i32(1)])  # expect: 5 [3, 4, 5] 3 [1, 4] 4
}

fn main() {
  let x = zeros([2, 3, 4, 5])
  let ids = zeros([7], dtype=i64)
  print(x[:, ids, ids].shape, x[:, ids, :, ids].shape, x[0, :, ids].shape)  # expect: [2, 7, 5] [7, 2, 4] [7, 3, 5]
}

fn main() {
  let x = zeros([2, 3, 4], dtype=i16)
  print(x.shape, x.ndim, x.dtype, x.device, x.T.shape)  # expect: [2, 3, 4] 3 i16 cpu [2, 4, 3]
  print(tensor([[1, 2], [3, 4]]).T)                     # expect: [[1, 3], [2, 4]]
}

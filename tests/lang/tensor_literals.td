fn main() {
  print(tensor([[1, 2], [3, 4]], dtype=f32))  # expect: [[1.0, 2.0], [3.0, 4.0]]
  print(tensor([1, 2.5]).dtype, tensor([1, 2]).dtype, tensor([true]).dtype)  # expect: f32 i64 bool
  print(tensor([]).shape, tensor([]).dtype, tensor([[], []]).shape)  # expect: [0] f32 [2, 0]
  print(tensor([0.1], dtype=f64), tensor(3))  # expect: [0.1] 3
}

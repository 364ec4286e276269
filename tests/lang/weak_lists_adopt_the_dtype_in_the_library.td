fn main() {
  let x = ones([1], dtype=f64)
  print(concat([x, [0.1]]), stack((x[0], 0.1)))  # expect: [1.0, 0.1] [1.0, 0.1]
  print(dot([0.1], x), x @ [0.1], outer(x, [0.1]))  # expect: 0.1 0.1 [[0.1]]
  print(concat([u8(x), [2]]).dtype, concat([u8(x), [[0.5]]], axis=none).dtype)  # expect: u8 f32
  print(concat([[], []]).dtype, concat([[1], [2]]).dtype)  # expect: f32 i64
}

struct Layer { w: i64[2, 3] }

fn main() {
  let layer = Layer([[1, 2, 3], [4, 5, 6]])
  print((layer.w.T[i, 0] for i), (layer.w[1, 1:][i] for i))  # expect: [1, 2, 3] [5, 6]
  print((layer.w[i][j] for j, i), (layer.w[..., i] for i).shape)  # expect: [[1, 4], [2, 5], [3, 6]] [3, 2]
  print((layer.w[layer.w > 4][i] + i for i))  # expect: [5, 7]
}

fn main() {
  let x = tensor([[0, 1, 1], [2, 2, 2]])
  print(({
    var counts = zeros([3], dtype=i64)
    for j in range(3) { counts[x[i, j]] += 1 }
    counts
  } for i))  # expect: [[1, 2, 0], [0, 0, 3]]
}

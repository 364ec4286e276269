fn main() {
  let (a, b) = (tensor([[1, 2], [3, 4]]), tensor([[5, 6, 7], [8, 9, 10]]))
  let c[i, j] = sum(a[i, k] * b[k, j] for k)
  let d[i < 2] = i
  print(c, d)  # expect: [[21, 24, 27], [47, 54, 61]] [0, 1]
}

fn main() {
  let (column, row) = (tensor([[10], [20]]), tensor([1, 2, 3]))
  print(column + row, 1 - row)                    # expect: [[11, 12, 13], [21, 22, 23]] [0, -1, -2]
  print((zeros([2, 1, 0]) + ones([3, 1])).shape)  # expect: [2, 3, 0]
}

fn main() {
  let table = reshape(arange(6), [3, 2])
  print(table[tensor([2, 0])], table[[[1]]].shape)   # expect: [[4, 5], [0, 1]] [1, 1, 2]
  print(table[[0, 2], [1, 0]], table[:, u8([1])])    # expect: [1, 4] [[1], [3], [5]]
  print(table[[[0], [2]], [0, 1]], table[[]].shape)  # expect: [[0, 1], [4, 5]] [0, 2]
}

fn main() {
  let x = tensor([[1, 2]])
  var row = 5
  print((if row < 1 { x[row][i] } else { i } for i))  # expect: [0, 1]
}

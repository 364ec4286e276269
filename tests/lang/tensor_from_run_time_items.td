fn main() {
  var a = 1.5
  let row = tensor([a, 2])
  print(tensor([row, [3, a], row * 2]))  # expect: [[1.5, 2.0], [3.0, 1.5], [3.0, 4.0]]
}

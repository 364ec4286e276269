fn main() {
  let x = tensor([2.0, -3.0, 0.0])
  print(x ** 0, x ** 2, x ** 3)  # expect: [1.0, 1.0, 1.0] [4.0, 9.0, 0.0] [8.0, -27.0, 0.0]
  print(tensor([2.0, 0.0]) ** -2)  # expect: [0.25, inf]
  print(tensor([4.0, -0.0, -inf, -1.0]) ** 0.5)  # expect: [2.0, 0.0, inf, nan]
  print(2 ** -1, 2 ** 62, 2 ** tensor([0, 10]))  # expect: 0.5 4611686018427387904 [1, 1024]
}

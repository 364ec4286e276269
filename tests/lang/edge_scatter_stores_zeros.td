fn main() {
  var x = zeros([4])
  x[[0, 1, 2, 3]] = [1, 2, 0, 0]
  print(x)  # expect: [1.0, 2.0, 0.0, 0.0]
  var y = ones([37])
  y[arange(37)] = f32(arange(37) % 2)
  print(y[:4], y[-3:])  # expect: [0.0, 1.0, 0.0, 1.0] [0.0, 1.0, 0.0]
}

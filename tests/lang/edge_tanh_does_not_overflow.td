import nn

fn main() {
  for at in range(2, 35, 32) {
    var (x, y) = (zeros([37]), zeros([37]))
    x[at:at + 3] = [50, -50, 100]
    y[at:at + 3] = [11, 15.5, -13]
    print(tanh(x)[at:at + 3], nn.gelu(y, approximate="tanh")[at:at + 3])
  }
  # expect: [1.0, -1.0, 1.0] [11.0, 15.5, -0.0]
  # expect: [1.0, -1.0, 1.0] [11.0, 15.5, -0.0]
}

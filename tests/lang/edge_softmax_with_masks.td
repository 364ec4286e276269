import nn

fn main() {
  print(nn.softmax([-inf, 0, 0], axis=0), nn.softmax([-inf, -inf], axis=0))  # expect: [0.0, 0.5, 0.5] [nan, nan]
  var x = full([37], -inf)
  print(all(isnan(nn.softmax(x, axis=0))))  # expect: true
  x[[2, 36]] = 0
  print(nn.softmax(x, axis=0)[[1, 2, 35, 36]])  # expect: [0.0, 0.5, 0.0, 0.5]
}

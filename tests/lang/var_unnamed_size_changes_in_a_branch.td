fn main() {
  var x: f32[_, 2] = ones([1, 2])
  for i in range(3) {
    if i != 1 { x = concat([x, x]) }
  }
  print(x.shape)  # expect: [4, 2]
}

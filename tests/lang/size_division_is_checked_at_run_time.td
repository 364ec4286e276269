fn heads(x: f32[C], h: i64) -> f32[_, _] {
  reshape(x, [h, C // h])  # error: sizes differ: 6 and 4
}

fn main() {
  print(heads(ones([6]), 2).shape)  # expect: [2, 3]
  print(heads(ones([6]), 4).shape)
}

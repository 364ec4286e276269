fn halved_below(x: f32[N], limit: f32) -> f32[N] {
  var y = x
  while true {
    if max(y) < limit { return y }
    y /= 2
  }
}

fn main() {
  print(halved_below([8, 4], 3))  # expect: [2.0, 1.0]
}

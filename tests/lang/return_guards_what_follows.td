fn at_or_zero(x: f32[N], i: i64) -> f32 {
  if i < 0 or i >= N { return 0 }
  x[i]
}

fn main() {
  for i in range(-1, 2) { print(at_or_zero([7], i)) }  # expect: 0.0
  # expect: 7.0
  # expect: 0.0
}

fn sign_of(x: f32) -> i64 {
  if x < 0 { return -1 }
  if x > 0 { return 1 }
  0
}

fn main() {
  print(sign_of(-2), sign_of(0), sign_of(3))  # expect: -1 0 1
}

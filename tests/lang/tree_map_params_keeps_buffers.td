struct Norm { weight: f32, buffer average: f32, count: i64 }

fn main() {
  let norm = Norm(1, 2, 3)
  print(map_params(|a, b| a + b, norm, norm))  # expect: Norm(weight=2.0, average=2.0, count=3)
}

fn area(x: f32[H, W]) -> f32 { H * W / 2 }

fn main() {
  print(area(zeros([3, 5])))  # expect: 7.5
}

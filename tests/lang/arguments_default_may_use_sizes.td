fn scaled(x: f32[N], by: f32 = 1 / N) -> f32[N] { x * by }

fn main() {
  print(scaled([2.0, 4.0]))  # expect: [1.0, 2.0]
}

fn like(x: f32[N] on D, y: f32[N]) -> f32[N] on D { print(D); x + y.to(D) + ones([N], device=D) }

fn main() {
  let y = like([1], [2])  # expect: cpu
  print(y)                # expect: [4.0]
}

fn normalised(row: f32[N]) -> f32[N] { row / sum(row) }

fn main() {
  let x = tensor([[1.0, 3.0], [2.0, 2.0]])
  print((normalised(x[i]) for i))  # expect: [[0.25, 0.75], [0.5, 0.5]]
}

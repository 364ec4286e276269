fn inner(edges: f32[N + 1], cells: f32[N]) -> f32[N - 1] { edges[1:-1] + cells[1:] }

fn main() {
  print(inner([1, 2, 3, 4], [10, 20, 30]))  # expect: [22.0, 33.0]
}

fn f(x: f32[M, N]) -> f32[(M + 1) * N - N] { flatten(x) }

fn main() {
  print(f([[1, 2], [3, 4]]))  # expect: [1.0, 2.0, 3.0, 4.0]
}

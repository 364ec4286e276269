fn add(a: f32[N], b: f32[N]) -> f32[N] { a + b }

fn main() {
  print(add([1], [1, 2]))  # error: sizes differ: 1 and 2
}

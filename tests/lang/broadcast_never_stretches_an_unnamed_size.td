fn add(a: f32[_], b: f32[_]) -> f32[_] { a + b }  # error: sizes differ: 1 and 2

fn main() {
  print(add([1], [1, 2]))
}

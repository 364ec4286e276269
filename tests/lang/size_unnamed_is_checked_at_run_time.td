fn add(a: f32[_], b: f32[3]) -> f32[3] { a + b }  # error: sizes differ: 2 and 3

fn main() {
  print(add([1, 2, 3], [1, 1, 1]))  # expect: [2.0, 3.0, 4.0]
  print(add([1, 2], [1, 1, 1]))
}

fn unnamed(x: f32[N]) -> f32[_] { x }
fn by_result(a: f32[M], b: f32[N]) { unnamed(a) + b }

fn by_let(a: f32[M], b: f32[N]) {
  let any_size: f32[_] = a
  any_size + b  # error: sizes differ: 1 and 2
}

fn main() {
  print(by_result([1, 2], [3, 4]), by_let([1], [2]))  # expect: [4.0, 6.0] [3.0]
  print(by_let([1], [2, 3]))
}

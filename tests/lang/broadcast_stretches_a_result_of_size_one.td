fn add(inout a: f32[N], b: f32[_]) -> f32[N] { a += b; a }

fn main() {
  var a = ones([1])
  print(add(a, [2]) + [10, 20], a + [10, 20])  # expect: [13.0, 23.0] [13.0, 23.0]
}

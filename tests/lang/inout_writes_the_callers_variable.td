fn step(inout w: f32[N], inout count: i64, g: f32[N]) { w -= g; count += 1 }

fn main() {
  var (w, count) = (tensor([5.0, 6.0]), 0)
  let before = w
  for _ in range(2) { step(w, count, [1, 2]) }
  print(w, count, before)  # expect: [3.0, 2.0] 2 [5.0, 6.0]
}

struct Model { w: f32[2], buffer seen: f32[2], count: i64 }
fn loss(m, scale) { (scale * sum(m.w * m.seen), m.count + 1) }
fn main() {
  let m = Model(tensor([1.0, 2.0]), tensor([3.0, 4.0]), 7)
  let ((value, extra), g) = value_and_grad(loss)(m, 2)
  print(value, extra, g.w, g.seen, g.count)  # expect: 22.0 8 [6.0, 8.0] [0.0, 0.0] 0
  let next = map_params(|p, g| p - g, m, g)
  print(next.w, next.seen, next.count)  # expect: [-5.0, -6.0] [3.0, 4.0] 7
}

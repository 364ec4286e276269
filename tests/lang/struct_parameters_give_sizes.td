struct Linear[I, O] { weight: f32[O, I], bias: f32[O] }

fn sizes(layer: Linear[A, B]) -> (i64, i64) { (A, B) }
fn any_size(layer: Linear) -> i64 { layer.weight.shape[1] }

fn main() {
  let layer = Linear(zeros([3, 2]), zeros([3]))
  print(sizes(layer), any_size(layer))  # expect: (2, 3) 2
}

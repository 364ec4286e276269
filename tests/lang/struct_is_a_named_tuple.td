struct Linear[I, O] { weight: f32[O, I], bias: f32[O] }

fn main() {
  let layer = Linear(bias=[5], weight=[[1, 2]])
  let (w, b) = layer
  print(layer)                       # expect: Linear(weight=[[1.0, 2.0]], bias=[5.0])
  print(w, b, layer.bias, layer[1])  # expect: [[1.0, 2.0]] [5.0] [5.0] [5.0]
}

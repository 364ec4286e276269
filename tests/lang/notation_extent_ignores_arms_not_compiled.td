fn shifted(x, layer) { (if layer == none { x[i] } else { x[i] + layer.bias[i] } for i) }
fn kept(x, layer) { (layer == none or x[i] > layer.bias[i] or x[i] < 0 for i < len(x)) }
fn signs(x, layer) { ((layer != none and layer.bias[i] > 0) == (x[i] > 1) for i) }

fn main() {
  let x = tensor([1, 2])
  print(shifted(x, none), kept(x, none), signs(x, none))  # expect: [1, 2] [true, true] [true, false]
}

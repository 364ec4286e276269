struct Layer { w: f32[2], extra: none }

fn main() {
  let tree = (Layer([1, 2], none), [tensor(3), tensor([4])], "name")
  print(map(|a, b| a + b, tree, tree))  # expect: (Layer(w=[2.0, 4.0], extra=none), [6, [8]], "name")
}

struct Layer { w: f32[2], steps: i64 }
struct Net { layers: list[Layer, 2] }

fn main() {
  var net = Net([Layer([1, 2], 0) for _ in range(2)])
  net.layers[1].w[0] = 9
  net.layers[0].steps += 1
  print(net.layers)  # expect: [Layer(w=[1.0, 2.0], steps=1), Layer(w=[9.0, 2.0], steps=0)]
}

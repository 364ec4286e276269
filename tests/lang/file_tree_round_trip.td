struct Block[N] { w: f32[N], steps: i64 }
struct Model[N] { h: list[Block[N], 2] }
struct Weights { w: f32[_] }
struct Part { h: list[Weights, 1] }

fn main() {
  save("m.safetensors", Model([Block([1, 2], 3), Block([4, 5], 6)]))
  let model: Model[N] = load("m.safetensors")
  let part: Part = load("m.safetensors")
  print(N, model.h[1], part)  # expect: 2 Block(w=[4.0, 5.0], steps=6) Part(h=[Weights(w=[1.0, 2.0])])
}

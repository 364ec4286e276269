struct Layer { w: f32[1], name: str }

fn main() {
  let moved = ([Layer([1], "a")], none, 2).to(cpu)
  print(moved, moved[0][0].w.cpu().device)  # expect: ([Layer(w=[1.0], name="a")], none, 2) cpu
  print(pin_memory(ones([1])), tensor([2], pin_memory=true))  # expect: [1.0] [2]
}

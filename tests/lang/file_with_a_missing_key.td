struct Saved { a: f32 }
struct Wanted { a: f32, b: f32 }

fn main() {
  save("s.safetensors", Saved(1))
  let wanted: Wanted = load("s.safetensors")  # error: b
  print(wanted)
}

fn made(t: dtype) { ones([2], dtype=t) }

fn main() {
  let t = made(u8).dtype
  print(t, t == u8, t == f32, t(2.9))  # expect: u8 true false 2
}

fn f(s: f32 on cpu, x: f32[2] on cuda) -> f32[2] on cuda { x + [s, 1] }
fn g(x: f32[N] on cpu) -> f32[N] on cuda { tensor(x, device=cuda) }

fn main() {
  print("checked")  # expect: checked
}

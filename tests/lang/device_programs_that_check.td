fn scalars(x: f32[N] on cuda, s: f32 on cpu) -> f32[N] on cuda { x * s + 1 }
fn made(x: f32[N] on cuda:1) -> f32[N] on cuda:1 { x + arange(N) + [1] + zeros_like(x) }
fn open(x: f32[N], y: f32[N] on cuda) -> f32[N] on cuda { x + y }
fn any_gpu(x: f32[N] on cuda, y: f32[N] on cuda:1) { x + y }
fn moved(x: f32[N] on cpu, y: f32[N] on cuda:1) -> f32[N] on cpu { (x.cuda(1) + y).cpu() }
fn reduced(x: f32[N] on cpu, y: f32[M] on cuda) -> f32[M] on cuda { (y[i] * x[0] for i) + sum(x) }

fn reads(x: f32[N] on cpu, at: i64 on cuda, y: f32[N] on cuda) {
  if sum(y) > 0 { print(y, x[at], zeros([at]) + x[:at]) }
  save("y.npy", y)
}

fn decided_later(y: f32[N] on cuda) {
  let z = ones([N])
  let s = sum(z)
  let early = y * s
  let late: f32[N] on cpu = z
  early
}

fn main() {
  print("checked")  # expect: checked
}

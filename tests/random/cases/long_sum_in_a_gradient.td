# input: v0 plain f32 1 1
# input: v1 plain f32 1 40000
import nn

export fn main(v0: f32[N, N], v1: f32[N, M]) {
  let v2 = { let (f, x) = (|d| (sum(d[i, k] * v1[k, j] for k) for i, j), v0); let (y, along) = jvp(f, x, x); let back = vjp(f, x, y)[1]; back }
  (v2)
}

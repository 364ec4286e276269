# input: v2 plain f32 9 9 16
# input: v3 rough u64 1 16
# input: v4 rough u64 16
import nn

export fn main(v2: f32[L, L, 16], v3: u64[1, 16], v4: u64[16]) {
  let v5 = (if v3[i, j] > v4[j] { maximum(v3[i, j], 2) } else { sign(v4[j]) } for i, j)
  let v6 = v2 * f32(v5) + f32(v5)
  let v7 = (sum(v6[i, b, k] * v6[j, b, k] for k) for b, i, j)
  let v8 = { let (f, x) = (|d| (d * d) + d, v7); let (y, along) = jvp(f, x, x); let back = vjp(f, x, y)[1]; along }
  (v8)
}

# input: v0 plain bf16 12 12
# input: v1 plain bf16 12 12
# input: v3 plain i64 2
# input: v5 plain bf16 12
import nn

export fn main(v0: bf16[N, N], v1: bf16[N, N], v3: i64[L], v5: bf16[N]) {
  let v2 = v1 + v0
  let v4 = { var u = v3; u[i64(u) % L] = 3; u }
  let v6 = ((v2 @ v2.T + v5) + 0.1)
  let v7 = v6 * v5 + v6
  (v4, v7)
}

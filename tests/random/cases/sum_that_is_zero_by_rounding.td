# input: v0 plain f32 96 8
# input: v1 plain f32 8 8
import nn

export fn main(v0: f32[L, M], v1: f32[M, M]) {
  let v2 = { var u = v0; for _ in range(2) { u = tanh(u @ v1) }; u }
  let v3 = (v2[maximum(i - 1, 0), j] + v2[i, minimum(j + 2, M - 1)] for i < L, j < M)
  let v4 = where(bool(v3), v2, v3)
  (v4)
}

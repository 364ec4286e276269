# input: v3 plain f32 2 2
# input: v8 plain f32 2 2
import nn

export fn main(v3: f32[M, L], v8: f32[L, M]) {
  let v9 = v3 + v8.T
  let v10 = ({ var at = 0; while at < M and v9[at, j] != 2.0 { at += 1 }; at } for j < L)
  (v10)
}

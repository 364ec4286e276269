# input: v0 rough f32 17 17
# input: v2 rough i32 32 8 8
# input: v3 rough i32 32 1 1
import nn

export fn main(v0: f32[K, K], v2: i32[L, 8, N], v3: i32[L, 1, 1]) {
  let v1 = v0 @ v0.T
  let v4 = v2 >> v3
  let v5 = v1[:-2] * v1[1:-1] - v1[2:]
  (v4, v5)
}

# input: v2 plain f32 2 2 2
import nn

export fn main(v2: f32[K, K, K]) {
  let v3 = max(v2, axis=[0, 2])
  let v4 = flip(v3, axis=0)
  let v5 = (v2[i, j] for j, i)
  (v4, v5)
}

# input: v0 wild i64 3 8 8
# input: v6 plain bool 8
# input: v7 wild f64 8 3 3 3
import nn

export fn main(v0: i64[N, 8, L], v6: bool[L], v7: f64[L, N, 3, 3]) {
  let v1 = v0 + i64(sum((v0 >> 1), axis=-1, keepdims=true))
  let v8 = (nn.conv2d(f64(v1)[none], v7, f64(v6), padding=1) / 3)
  (v8)
}

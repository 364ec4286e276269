# input: v0 plain f64 40000 2
# input: v1 plain i64 40000
import nn

export fn main(v0: f64[N, K], v1: i64[N]) {
  nn.cross_entropy(v0, v1 % K)
}

# input: v11 plain i64 4 16
# input: v12 plain i64 4
# input: sizeN plain bool 2
import nn

export fn main(v11: i64[N + N, 16], v12: i64[N + N], sizeN: bool[N]) {
  let v13 = { var u = v11; u[v12 % (N + N)] += v11; u }
  (v13)
}

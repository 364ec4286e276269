# input: v5 plain f64 0 139
export fn main(v5: f64[L, 139]) {
  let f = |d| (d[i, clip(j + 20, 0, 138)] * d[(i + 1) % L, (j - 9) % 139] for i < L, j < 139)
  vjp(f, v5, v5)[1]
}

# input: v6 rough bf16 8 2 8 8
import nn

export fn main(v6: bf16[8, L, N, M]) {
  let v7 = { let (f, x) = (|d| ({ let row0 = d[z]; cumsum(row0[:, ::-1], axis=1)[:, ::-1] } for z < 8), v6); let (y, along) = jvp(f, x, x); let back = vjp(f, x, y)[1]; back }
  (v7)
}

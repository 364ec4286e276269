# input: v4 wild f32 8 8 8 1
# input: v5 wild f32 1 8 3 3
# input: v6 wild f32 8 1
import nn

export fn main(v4: f32[N, N, N, K], v5: f32[K, N, 3, 3], v6: f32[N, K]) {
  let v7 = { let (f, x) = (|d| ({ let row0 = d[z]; let row2 = v6[z]; log2(abs(nn.conv2d(row0[none], v5, row2, padding=1)) + 0.5) } for z < N), v4); let (y, along) = jvp(f, x, x); let back = vjp(f, x, y)[1]; back }
  (v7)
}

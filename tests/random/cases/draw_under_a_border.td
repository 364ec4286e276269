# input: v2 plain f16 8 8
import nn

export fn main(v2: f16[L, L]) {
  let v3 = { let g = Generator(1, algorithm="philox"); nn.dropout((v2 * v2), 0.5, generator=g) }
  let v7 = { var u = zeros([L + 2, L + 2], dtype=f16); u[1:-1, 1:-1] = v3; u }
  (v7)
}

# input: v2 plain bf16 200 200
# input: v3 plain bf16 200 15
import nn

export fn main(v2: bf16[L, L], v3: bf16[L, N]) {
  let v4 = nn.relu(v2).T @ (v3 / 3)
  (v4)
}

# input: v1 plain i32 3
# input: v6 plain f32 3 3

export fn main(v1: i32[L], v6: f32[L, L]) {
  let v7 = (v6[i, i64(v1[i]) % L] for i)
  (v7)
}

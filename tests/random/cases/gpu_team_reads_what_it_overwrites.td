# input: v7 plain i32 2 2
# input: v8 plain i32 2
export fn main(v7: i32[N, L], inout v8: i32[N]) {
  v8 = (if v8[i] > 3 { i32(sum(v7[i])) } else if i % 2 == 0 { v8[i] } else { 1 } for i)
}

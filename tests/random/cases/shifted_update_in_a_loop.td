# input: x plain f32 19 37
fn main(x: f32[M, N]) {
  var u = x
  for _ in range(3) { u[1:, 1:] += u[:-1, :-1] }
  (u, sum(u, axis=0))
}

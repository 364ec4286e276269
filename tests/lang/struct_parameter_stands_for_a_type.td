struct Pair[N] { a: f32[N], b: f32[N] }
struct Adam[P] { m: P, v: P }

fn size(state: Adam[Pair[N]]) -> i64 { N }
fn first(state: Adam[P], fallback: P) -> P { state.m }

fn main() {
  let p = Pair([1, 2], [3, 4])
  print(size(Adam(p, p)), first(Adam(p, p), p).b, Adam(1.5, 2))  # expect: 2 [3.0, 4.0] Adam(m=1.5, v=2.0)
}

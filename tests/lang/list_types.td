fn count(xs: list[f32[_], L]) -> i64 { L }
fn first(xs: list[f32[N], 2]) -> f32[N] { xs[0] }

fn main() {
  print(count([ones([1]), ones([2]), ones([3])]), first([[1, 2], [3, 4]]))  # expect: 3 [1.0, 2.0]
}

fn last_sum(x: f32[..B, N]) -> f32[..B] { print(B, N); sum(x, axis=-1) }

fn main() {
  let a = last_sum(ones([3]))        # expect: [] 3
  let b = last_sum(ones([2, 1, 4]))  # expect: [2, 1] 4
  print(a, b)                        # expect: 3.0 [[4.0], [4.0]]
}

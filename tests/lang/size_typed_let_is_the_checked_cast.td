fn first_three(x: f32[N]) -> f32[3] {
  let y: f32[3] = x  # error: sizes differ: 3 and 2
  y
}

fn main() {
  print(first_three([1, 2, 3]))  # expect: [1.0, 2.0, 3.0]
  print(first_three([1, 2]))
}

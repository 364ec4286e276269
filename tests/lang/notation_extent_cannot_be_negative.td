fn inner(x: f32[N]) -> f32[N - 2] { (x[i + 1] for i < N - 2) }  # error: but this is -1

fn main() {
  for n in range(2, 0, -1) { print(inner(ones([n]))) }  # expect: []
}

fn difference(x: f32[N]) -> f32[N] { (x[i + 1] - x[i] for i) }  # error: index 19 is out of range

fn main() {
  print(difference(ones([19])))
}

fn same(x) { x }

fn main() {
  let (a, _) = same((sqrt(0.01 * 0.01), 1))
  print(f64([1]) * a, (f16([1]) * exp(a)).dtype)  # expect: [0.01] f16
}

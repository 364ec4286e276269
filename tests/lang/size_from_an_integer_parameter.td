fn ramp(n: i64) -> f32[n] { f32(arange(n)) }
fn total(x: f32[n], n: i64) -> f32 { sum(x) }

fn main() {
  for n in range(2, 3) { print(ramp(n), total(ramp(n), n)) }  # expect: [0.0, 1.0] 1.0
}

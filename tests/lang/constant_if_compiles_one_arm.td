fn describe(x) { if x.ndim == 0 { "scalar" } else { x[0] } }

fn main() {
  let flag = 2 > 1 and not false
  print(describe(1.0), describe([7]), if flag { 1 } else { unknown_name })  # expect: scalar 7 1
}

fn say(x: bool) -> bool { print("ran"); x }
fn positive_at(x: f32[N], i: i64) -> bool { i < N and x[i] > 0 }

fn main() {
  var no = false
  print(no and say(true), not no or say(true))  # expect: false true
  print(no or say(true))                        # expect: ran
  # expect: true
  print(positive_at([1.0], 5), positive_at([1.0], 0))  # expect: false true
}

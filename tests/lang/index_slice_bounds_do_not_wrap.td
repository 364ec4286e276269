fn part(x: f32[N], start: i64, stop: i64) { x[start:stop] }  # error: is out of range

fn main() {
  var (start, stop) = (0, 1)
  for i in range(2) {
    print(part([5], start, stop))  # expect: [5.0]
    (start, stop) = (9223372036854775807, -9223372036854775806)
  }
}

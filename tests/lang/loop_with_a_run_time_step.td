fn total(stop: i64, step: i64) -> i64 {
  var sum = 0
  for i in range(0, stop, step) { sum += i }  # error: step cannot be 0
  sum
}

fn main() {
  for step in range(3, -1, -3) { print(total(7, step), total(-7, -step)) }  # expect: 9 -9
}

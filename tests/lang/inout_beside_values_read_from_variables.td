fn add(inout x, y) { x += y }

fn main() {
  var (x, steps) = (ones([2, 2]), [1, 2, 3])
  add(x, x.T)
  add(x, steps[1:])
  for i in range(3) { add(x, steps[i]) }
  print(x)  # expect: [[10.0, 11.0], [10.0, 11.0]]
}

fn changed(x: i64[N]) -> i64[N] { var y = x; y[0] = 9; y }

fn main() {
  var a = tensor([1, 2])
  print(changed(a), a)  # expect: [9, 2] [1, 2]
}

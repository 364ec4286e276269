fn main() {
  var x: i64[_] = []
  for i in range(4) { x = concat([x, [i * i]]) }
  print(x, x.shape)  # expect: [0, 1, 4, 9] [4]
  while len(x) > 1 { x = x[1:] }
  print(x)  # expect: [9]
}

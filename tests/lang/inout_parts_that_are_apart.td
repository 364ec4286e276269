fn swap(inout a, inout b) { (a, b) = (b, a) }

fn main() {
  var x = arange(4)
  swap(x[:2], x[2:])
  print(x)  # expect: [2, 3, 0, 1]
  swap(x[::2], x[1::2])
  print(x)                                # expect: [3, 2, 1, 0]
  for i in range(2) { swap(x[i], x[1]) }  # error: overlaps
}

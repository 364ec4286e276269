fn main() {
  print(argmax([nan, 4.6]))  # expect: 0
  for at in range(2, 36, 33) {
    var x = f32(arange(37))
    x[at] = nan
    x[36] = nan
    print(argmax(x), argmin(x))
  }
  # expect: 2 2
  # expect: 35 35
}

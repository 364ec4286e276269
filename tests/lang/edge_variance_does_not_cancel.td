fn main() {
  print(variance([10000.0, 10001.0, 10002.0]))  # expect: 0.6666667
  print(variance(f32(10000 + arange(39) % 3)))  # expect: 0.6666667
}

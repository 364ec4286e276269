fn main() {
  print(12, 1_000, 0xff, 0.5, 1e-5, true, false, none)  # expect: 12 1000 255 0.5 1e-05 true false none
  print("a\"b\\c\x41")  # expect: a"b\cA
}

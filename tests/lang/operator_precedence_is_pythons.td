fn main() {
  print(1 + 2 * 3, -2 ** 2, 2 ** 3 ** 2, 1 << 2 + 1)  # expect: 7 -4 512 8
  print(1 | 6 ^ 3 & 5, 1 | 2 == 3, ~1 + 1)            # expect: 7 true -1
  print(not 1 == 2, true or false and false)          # expect: true true
}

fn main() {
  for at in range(2, 35, 32) {
    var x = zeros([37], dtype=i32)
    x[at:at + 3] = [1, 3, 4]
    print((x // -2)[at:at + 3], (x % -2)[at:at + 3])
  }
  # expect: [-1, -2, -2] [-1, -1, 0]
  # expect: [-1, -2, -2] [-1, -1, 0]
}

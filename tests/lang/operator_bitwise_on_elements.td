fn main() {
  let (a, b) = (tensor([true, true, false]), tensor([true, false, false]))
  print(a & b, a | b)  # expect: [true, false, false] [true, true, false]
  print(a ^ b, ~a)  # expect: [false, true, false] [false, false, true]
  print(~u8([0, 15]), i32([-8, 8]) >> 1, u8([129]) << 1)  # expect: [255, 240] [-4, 4] [2]
}

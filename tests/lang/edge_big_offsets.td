fn main() {
  # Positions beyond 2^31 must not be computed in 32 bits.
  let columns = 32768
  let position[i < 3, j < 37] = (65534 + i) * columns + (columns - 37 + j)
  print(position[2, 36], position[2, 36] // columns, position[2, 2] % columns)  # expect: 2147516415 65536 32733
}

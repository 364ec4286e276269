fn main() {
  let x = u8([1])
  print(x.dtype(2.5), x.dtype(2.5).dtype)  # expect: 2 u8
}

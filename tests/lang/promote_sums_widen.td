fn main() {
  print(sum(u8([200, 200])), prod(i8([100, 100])), sum([true, true]))  # expect: 400 10000 2
  print(cumsum(u8([200, 200])), sum(u64([1])).dtype, max(u8([1])).dtype)  # expect: [200, 400] u64 u8
}

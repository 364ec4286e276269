fn main() {
  var divisor = zeros([37], dtype=i32)
  for i in range(37) { divisor[i] = -1 }
  let smallest = full([37], -2147483648, dtype=i32)
  print(all(smallest // divisor == smallest), all(smallest % divisor == 0))  # expect: true true
  let widest = full([37], -9223372036854775808)
  print(all(widest // divisor == widest), all(widest // -1 == widest))  # expect: true true
}

fn main() {
  var ids = zeros([19], dtype=i64)
  ids[18] = 13
  print(arange(10)[ids])  # error: index 13 is out of range for `arange(10)`, whose size is 10
}

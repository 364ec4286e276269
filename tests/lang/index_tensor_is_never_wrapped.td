fn main() {
  var ids = zeros([19], dtype=i64)
  ids[3] = -1
  print(arange(10)[ids])  # error: index -1 is out of range
}

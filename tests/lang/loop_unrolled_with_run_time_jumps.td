fn main() {
  var limit = 3
  for n in [1, 2, 3, 4, 5] {
    if n == limit - 1 { continue }
    if n > limit { break }
    print(n)
  }
  # expect: 1
  # expect: 3
  print("end")  # expect: end
}

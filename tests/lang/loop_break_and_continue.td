fn main() {
  var total = 0
  for i in range(100) {
    if i % 2 == 0 { continue }
    if i > 7 { break }
    total += i
  }
  print(total)  # expect: 16
}

fn main() {
  var total = 0
  for i in range(5) { total += 10 * if i == 3 { break } else { i } }
  print(total)  # expect: 30
}

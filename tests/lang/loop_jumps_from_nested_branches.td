fn main() {
  var (i, total) = (0, 0)
  while true {
    i += 1
    if i > 2 {
      if i == 4 { continue } else if i == 7 { total += 1000; break }
      total += 100
    }
    total += 1
  }
  print(i, total)  # expect: 7 1305
}

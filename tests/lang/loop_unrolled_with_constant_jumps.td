fn main() {
  for item in (1, none, 2, "stop", (3, 4)) {
    if item == none { continue }
    if item == "stop" { break }
    print(item + 1)
  }
  # expect: 2
  # expect: 3
}

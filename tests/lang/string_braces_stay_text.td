fn main() {
  var s = "{}"
  for _ in range(2) { s = s + "{0}%s" }
  print(s, "{{}}", str("{"))  # expect: {}{0}%s{0}%s {{}} {
}

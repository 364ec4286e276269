fn main() {
  var n = 3
  assert(n == 3)
  print("before")                         # expect: before
  assert(n > 5, "n is {" + str(n) + "}")  # error: assertion failed: n is {3}
}

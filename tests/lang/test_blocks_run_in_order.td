test "first" { print(1) }  # expect: 1

test "second" {
  assert(1 + 1 == 2)
  print(2)  # expect: 2
}

fn main() {
  var seen: i64[_] = []
  for i in range(2) { seen = concat([seen, [i]]) }
  for i in range(5, 7) { seen = concat([seen, [i]]) }
  for i in range(10, 15, 2) { seen = concat([seen, [i]]) }
  for i in range(3, -3, -2) { seen = concat([seen, [i]]) }
  for i in range(4, 2) { seen = concat([seen, [i]]) }
  print(seen, len(range(4, 2)), len(range(0, 7, 3)))  # expect: [0, 1, 5, 6, 10, 12, 14, 3, 1, -1] 0 3
}

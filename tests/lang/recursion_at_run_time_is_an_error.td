fn count(n: i64) -> i64 {
  if n == 0 { 0 } else { 1 + count(n - 1) }  # error: recursion must end at compile time
}

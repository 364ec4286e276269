fn f() {
  var count = 0
  let bump = || { count += 1 }  # error: captures it by value
  bump()
}

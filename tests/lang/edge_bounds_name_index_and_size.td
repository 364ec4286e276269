fn main() {
  let x = zeros([10])
  let ids[i < 37] = if i == 2 { 13 } else { 0 }
  print(x[ids])  # error: index 13 is out of range for `x`, whose size is 10
}

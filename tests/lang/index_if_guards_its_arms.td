fn main() {
  let x = tensor([1, 2, 3])
  print((if i > 0 { x[i - 1] } else { 0 } for i < 3))  # expect: [0, 1, 2]
  var never = false
  if never { print(x[7], x[2:1], 1 // 0) }
}

fn main() {
  var c = true
  print(if c { 0.1 } else { f64(1) }, (if c { 1 } else { u8(2) }).dtype)  # expect: 0.1 u8
  print(f64([1]) * if c { 0.1 } else { 2 })                               # expect: [0.1]
}

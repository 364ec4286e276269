fn main() {
  var x = f64([1, 2])
  x = f32([0.5, 1.5])
  x[0] = i32(3)
  print(x, x.dtype)  # expect: [3.0, 1.5] f64
}

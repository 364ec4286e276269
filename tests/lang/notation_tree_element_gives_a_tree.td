struct Range { low: i64, high: i64 }

fn main() {
  let x = tensor([[1, 3], [7, 2]])
  let (ranges, rows, nothing) = ((Range(min(x[i]), max(x[i])), x[i] * 2, none) for i)
  print(ranges, rows, nothing)  # expect: Range(low=[1, 2], high=[3, 7]) [[2, 6], [14, 4]] none
}

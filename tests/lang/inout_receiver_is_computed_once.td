fn bump(inout x) { x += 1 }
fn add_to(x, inout total) { total += x }
fn next(inout count) { count += 1; count - 1 }

fn main() {
  var x = tensor([10, 20, 30])
  var count = 0
  x[next(count)].bump()
  print(x, count)  # expect: [11, 20, 30] 1
  var total = 0
  x[next(count)].add_to(total)
  print(total, count)  # expect: 20 2
}

fn factorial(n) { if n == 0 { 1 } else { n * factorial(n - 1) } }
fn total(items) { if len(items) == 0 { 0 } else { items[0] + total(items[1:]) } }

fn main() {
  print(factorial(20), total([1, 2, tensor([3, 4])]))  # expect: 2432902008176640000 [6, 7]
}

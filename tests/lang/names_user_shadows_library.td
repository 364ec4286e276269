fn sum(x) { "mine" }
fn matmul(a, b) { "mine" }

fn main() {
  let x = tensor([1, 2])
  print(sum(x), core.sum(x), x @ x, mean(x), core.len(x))  # expect: mine 3 5 1.5 2
}

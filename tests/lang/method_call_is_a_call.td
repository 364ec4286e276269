fn scaled(x, by) { x * by }

fn main() {
  print(tensor([1, 2]).scaled(3).sum())  # expect: 9
}

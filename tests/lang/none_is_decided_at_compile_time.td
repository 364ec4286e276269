fn shifted(x, bias=none) { if bias == none { x } else { x + bias } }

fn main() {
  print(shifted(1), shifted(1, tensor([2])), none != none)  # expect: 1 [3] false
}

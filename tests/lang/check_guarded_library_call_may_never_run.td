fn best(x: f32[N], wanted: bool) { if wanted { print(topk(x, 5)) } }

fn main() {
  var wanted = false
  best([1, 2], wanted)
  print("skipped")  # expect: skipped
}

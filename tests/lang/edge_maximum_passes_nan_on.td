import nn

# 37 elements fill whole vectors and leave a tail; position 2 is in the first, and 36 in the tail.

fn main() {
  for at in range(2, 37, 34) {
    var x = full([37], -2.0)
    x[at] = nan
    let results = (maximum(x, 1), maximum(1, x), minimum(x, 1), nn.relu(x))
    print([y[at] for y in results], [y[at - 1] for y in results], max(x), min(x))
  }
  # expect: [nan, nan, nan, nan] [1.0, 1.0, -2.0, 0.0] nan nan
  # expect: [nan, nan, nan, nan] [1.0, 1.0, -2.0, 0.0] nan nan
}

struct Cache { k: f32[2] }

fn bump(inout x) { x += 1 }

fn main() {
  var caches = [Cache([0, 0]), Cache([0, 0])]
  var grid = zeros([2, 2], dtype=i64)
  bump(caches[1].k)
  for i in range(2) { grid[i, i:].bump() }
  print(caches[0].k, caches[1].k, grid)  # expect: [0.0, 0.0] [1.0, 1.0] [[1, 1], [0, 1]]
}

# A first look at td: scatter points around three places, and find those places again.
#
#   tdc run examples/demo.td
from "kmeans.td" import kmeans

# Index notation: element [i, c] is coordinate c of point i. The points spiral outwards like the
# seeds of a sunflower, so they fill a disc evenly.
fn disc(n) {
  let angle[i < n] = 2.39996 * i
  let radius[i < n] = sqrt((i + 0.5) / n)
  (radius[i] * cos(angle[i] - c * pi / 2) for i, c < 2)
}

fn main() {
  # Whole-array notation broadcasts as NumPy's does: [3, 1, 2] + [10000, 2] gives [3, 10000, 2].
  let places = tensor([[1.0, 2.0], [6.0, 3.0], [3.0, 8.0]])
  let points = reshape(places[:, none] + disc(10000), [-1, 2])
  print("Clustering", len(points), "points")

  let (centres, labels) = kmeans(points, points[::10000] + 1.5)
  let centres = round(centres * 100) / 100
  for k in range(3) {
    print("cluster", k, "has", sum(labels == k), "points around", centres[k])
  }
}

# Lloyd's k-means.
#
#   tdc run examples/kmeans.td points=points.npy k=5 -o clusters.safetensors

struct Clusters[N, K, C] { centres: f32[K, C], labels: i64[N] }

fn nearest(points: f32[N, C], centres: f32[K, C]) -> i64[N] {
  let distance[i, k] = sum((points[i, c] - centres[k, c]) ** 2 for c)
  argmin(distance, axis=1)
}

# Moves the centres until no point changes cluster. A centre with no points stays where it is.
export fn kmeans(points: f32[N, C], start: f32[K, C], max_steps: i64 = 100) -> Clusters[N, K, C] {
  var centres = start
  var labels = nearest(points, centres)
  for _ in range(max_steps) {
    var totals = zeros([K, C])
    var counts = zeros([K])
    totals[labels] += points
    counts[labels] += 1
    centres = where(counts[:, none] > 0, totals / counts[:, none], centres)

    let previous = labels
    labels = nearest(points, centres)
    if all(labels == previous) { break }
  }
  Clusters(centres=centres, labels=labels)
}

# Starts from the first k points.
fn main(points: f32[N, C], k: i64) { kmeans(points, points[:k]) }

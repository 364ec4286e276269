# PageRank of a graph given as rows of (from, to): a gather and a scatter for each step.
#
#   tdc run examples/pagerank.td links=links.npy -o ranks.npy

fn main(links: i64[E, 2], damping: f64 = 0.85, steps: i64 = 50) {
  let (source, target) = (links[:, 0], links[:, 1])
  let pages = max(links) + 1
  var degree = zeros([pages], dtype=f64)
  degree[source] += 1

  var rank = ones([pages], dtype=f64) / pages
  for _ in range(steps) {
    # A page with no links shares its rank among all pages.
    let stranded = sum(where(degree == 0, rank, 0))
    var received = zeros([pages], dtype=f64)
    received[target] += rank[source] / degree[source]
    rank = damping * (received + stranded / pages) + (1 - damping) / f64(pages)
  }
  rank
}

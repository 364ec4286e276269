# Checks every collective on every element type against what each rank can work out for itself.
import dist

struct Mixed { large: f32[_], small: (f64, i8[2, 3]), empty: u8[0], name: str }

fn values(rank, dtype) { dtype((arange(5) * 37 + rank * 101) % 120) }

fn check_type(dtype) {
  let ranks = dist.world_size()
  let own = values(dist.rank(), dtype)
  let everyone = (values(r, dtype) for r < ranks)
  assert_equal(dist.all_gather(own), everyone)
  assert_equal(dist.broadcast(own, src=ranks - 1), everyone[-1])
  assert_equal(dist.all_reduce(own), dtype(sum(everyone, axis=0)))
  assert_equal(dist.all_reduce(own, op="min"), min(everyone, axis=0))
  assert_equal(dist.all_reduce(own, op="max"), max(everyone, axis=0))
}

fn assert_equal(a, b) {
  assert(a.dtype == b.dtype and a.shape == b.shape)
  assert(all(a == b), "they differ: " + str(a) + " and " + str(b))
}

fn mixed(rank) {
  Mixed(f32(arange(300000) % 1000 + rank), (f64(rank), full([2, 3], 100 + rank, i8)), zeros([0], u8), "kept")
}

fn check_trees() {
  let (own, ranks) = (mixed(dist.rank()), dist.world_size())
  let middle = f32(ranks - 1) / 2
  let average = dist.all_reduce(own, op="mean")
  assert_close(average.large, mixed(0).large + middle)
  assert_close(average.small[0], f64(middle))
  assert_equal(average.small[1], full([2, 3], 100 + (ranks - 1) // 2, i8))
  assert(average.name == "kept")
  let gathered = dist.all_gather((own.large, own.small, own.empty))
  assert_equal(gathered[0][-1], mixed(ranks - 1).large)
  assert_equal(gathered[1][0], f64(arange(ranks)))
  assert(gathered[2].shape == [ranks, 0])
  assert_equal(dist.broadcast(own).large, mixed(0).large)
}

fn check_nan() {
  let x = where(arange(40) == dist.rank(), nan, 1.0)
  for op in ["min", "max"] { assert_equal(isnan(dist.all_reduce(x, op=op)), arange(40) < dist.world_size()) }
}

fn check_shards() {
  let own = dist.shard(arange(10))
  var seen = zeros([10], i64)
  seen[own] = 1
  assert_equal(dist.all_reduce(seen), ones([10], i64))
  assert(len(own) - 10 // dist.world_size() <= 1)
}

fn main() {
  for dtype in [bool, u8, i8, i16, i32, i64, u32, u64, f16, bf16, f32, f64] { check_type(dtype) }
  check_trees()
  check_nan()
  check_shards()
  dist.barrier()
  print("rank", dist.rank(), "of", dist.world_size(), "local", dist.local_rank())
}

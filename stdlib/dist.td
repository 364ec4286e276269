# Programs that run as several ranks, under a launcher such as mpirun. Alone, a program is a world of
# one.
#
# A collective takes a tensor or any tree, and gives a new one. Every rank must make the same
# collective calls in the same order, with the same shapes and dtypes.

fn _world() { prim.call("world", cpu, [(i64, []), (i64, []), (i64, [])]) }

# This process's number, from 0.
fn rank() { _world()[0] }

# How many ranks there are.
fn world_size() { _world()[1] }

# This process's number among the ranks on its machine.
fn local_rank() { _world()[2] }

# CollectiveKind and Reduction of runtime/dist.
const _REDUCE = 0
const _BROADCAST = 1
const _GATHER = 2
const _BARRIER = 3
fn _reduction(op) { if op == "min" { 1 } else if op == "max" { 2 } else { 0 } }

# `parts` are `(dtype, rank, tensor)`, of which the first two are what the user gave. The results get
# the axes `lead` in front.
fn _exchange(title, kind, setting, lead, parts, device) {
  let sent = [(t, n, if x.ndim == 0 { broadcast_to(x, [1]) } else { x }) for (t, n, x) in parts]
  let results = prim.call("collective", device,
                          [(x.dtype, prim.join(lead, x.shape)) for (_, _, x) in sent],
                          title, kind, setting, len(sent), sent)
  [reshape(results[i], prim.join(lead, parts[i][2].shape)) for i in range(len(parts))]
}

# Gives `f(tensors, device)` for the tree's tensors on the CPU and for those on a GPU, as a tree.
fn _by_device(tree, f) {
  let leaves = [_tensor(x) for x in prim.leaves(tree)]
  let groups = [_axes_where(len(leaves), |i| (leaves[i].device == cpu) == on_cpu)
                for on_cpu in [true, false]]
  let results = [if len(group) == 0 { [] }
                 else { f([leaves[i] for i in group], leaves[group[0]].device) } for group in groups]
  let (order, all) = (prim.join(groups[0], groups[1]), prim.join(results[0], results[1]))
  prim.with_leaves(tree, [all[_position(order, i)] for i in range(len(leaves))])
}

fn _as_they_are(tensors) { [(x.dtype, x.ndim, x) for x in tensors] }

# Waits until every rank has come here.
fn barrier() -> none { _exchange("barrier()", _BARRIER, 0, [], [], cpu) }

# The tree of rank `src`, on every rank. The others pass a tree of the same type.
fn broadcast(tree, src=0) {
  let (src, ranks) = (_integer(src, "src"), world_size())
  prim.check(src >= 0 and src < ranks, "`src` is ", src, ", but the ranks are 0 to ", ranks - 1)
  _by_device(tree, |tensors, device|
    _exchange("broadcast(src=" + str(src) + ")", _BROADCAST, src, [], _as_they_are(tensors), device))
}

# Every rank's tree, stacked along a new first axis of each tensor.
fn all_gather(tree) {
  let lead = prim.shape([world_size()])
  _by_device(tree, |tensors, device|
    _exchange("all_gather", _GATHER, 0, lead, _as_they_are(tensors), device))
}

# Engines reduce only types of 32 bits or more. A mean must not overflow on its way.
fn _widened_for(x, op) {
  if _is_float(x) { _widened(x) }
  else if op == "mean" and x.dtype != u64 { i64(x) }
  else { _product_type(x.dtype)(x) }
}

fn _reduced(tensors, device, op) {
  let parts = [(x.dtype, x.ndim, _widened_for(x, op)) for x in tensors]
  # Engines may lose a NaN in an extreme, so where there is one travels too.
  let floats = _axes_where(len(tensors), |i| _reduction(op) != 0 and _is_float(tensors[i]))
  let marks = [(u8, -1, u8(isnan(tensors[i]) == (op == "max"))) for i in floats]
  let results = _exchange("all_reduce(op=\"" + op + "\")", _REDUCE, _reduction(op), [],
                          prim.join(parts, marks), device)
  let ranks = if op == "mean" { world_size() } else { 1 }
  [{
    let (x, total) = (tensors[i], results[i])
    x.dtype(if op == "mean" { if _is_float(x) { total / _like(total, ranks) }
                              else { total // _like(total, ranks) } }
            else if op == "sum" or not _is_float(x) { total }
            else { where(bool(results[len(tensors) + _position(floats, i)]) == (op == "max"), nan, total) })
  } for i in range(len(tensors))]
}

# The "sum", "mean", "min" or "max" of every rank's tree, element by element. Every rank gets the same
# bits. Dtypes stay: integers wrap, their mean rounds down, and the sum of bools is *or*.
fn all_reduce(tree, op="sum") {
  _require_choice(op, "op", ["sum", "mean", "min", "max"])
  _by_device(tree, |tensors, device| _reduced(tensors, device, op))
}

# This rank's block of the first axis of each tensor. If the rows do not divide evenly, the first ranks
# get one more.
fn shard(tree) {
  let (own, ranks, _) = _world()
  map(|x| {
    let rows = len(_ranked(x, "shard", 1, none))
    let start = |r| r * (rows // ranks) + minimum(r, rows % ranks)
    x[start(own):start(own + 1)]
  }, tree)
}

# ---- Training one model on several ranks

# Seeds each rank's default generators differently. Rank 0 gets `seed` itself.
fn seed_by_rank(seed) -> none { manual_seed(_integer(seed, "seed") + rank() * 2654435761) }

# Rank 0's parameters and buffers, with which every rank should start.
fn replicate(model) { broadcast(model) }

# The model with rank 0's buffers, such as a batch norm's running statistics, and its own parameters.
fn replicate_buffers(model) {
  let bare = map_params(|p| zeros([0], p.dtype, p.device), model)
  map_params(|_, p| p, broadcast(bare), model)
}

# Adds one batch's gradient to a total, on this rank alone.
fn accumulate(total, gradient) { map_params(|t, g| t + g, total, gradient) }

# The mean of every rank's gradient, each of which is a total over that many batches. Buffers and
# integers do not travel.
fn mean_gradient(gradient, batches=1) {
  let batches = _integer(batches, "batches")
  prim.check(batches > 0, "`batches` must be positive, but is ", batches)
  let sums = all_reduce(prim.parameters(gradient))
  let count = world_size() * batches
  prim.with_parameters(gradient, [g / _like(g, count) for g in sums])
}

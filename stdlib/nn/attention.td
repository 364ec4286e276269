# Attention.

# Queries are taken at most this many at a time, so that their scores stay in the cache. A causal
# block computes a triangle of scores that are masked, which matters while there are few blocks.
fn _query_block(queries, causal) { if causal { minimum(64 + queries // 2048 * 64, 128) } else { 128 } }

# The weighted values, and each row's *level*: a score less that is the logarithm of its weight. A
# row with only -inf gives zeros, and not NaN.
fn _normalised(weighted, total, shift) {
  (weighted / where(total == 0, 1, total)[:, none], where(total == 0, inf, shift + log(total)))
}

fn _finite(peak) { where(peak == -inf, 0, peak) }

fn _weighted_by_softmax(scores, values) {
  let shift = _finite(_shift(scores, -1, false))
  let weights = exp(scores - shift[:, none])
  let total = sum(weights, -1)
  _normalised(weights @ values, total, shift)
}

fn _masked(score, mask, at) {
  if mask == none { score }
  else if mask.dtype == bool { where(prim.read(mask, at), score, -inf) }
  else { score + _like(score, prim.read(mask, at)) }
}

# On a GPU, a block of queries meets a block of keys at a time, so that all fits in shared memory.
const _GPU_QUERY_BLOCK = 32
const _GPU_KEY_BLOCK = 64

# As _weighted_by_softmax, over `steps` blocks of scores and values. What has been added up shrinks
# whenever a higher score is met.
fn _weighted_in_steps(steps, scores_at, values_at, zero) {
  var weighted = zero
  var peak = full([len(zero)], -inf, zero.dtype)
  var total = zeros([len(zero)], zero.dtype)
  for step in range(steps) {
    let scores = scores_at(step)
    let higher = maximum(peak, _shift(scores, -1, false))
    let shift = _finite(higher)
    let (weights, shrink) = (exp(scores - shift[:, none]), exp(peak - shift))
    total = total * shrink + sum(weights, -1)
    weighted = weighted * shrink[:, none] + weights @ values_at(step)
    peak = higher
  }
  _normalised(weighted, total, _finite(peak))
}

# Attention for the `rows` queries from `first` on, in the batch item `item`. Rows past the last
# query repeat it. When `causal`, keys that none of them sees are left out of both products.
fn _attend_block(q, k, v, mask, causal, scale, item, first, rows) {
  let (queries, keys) = (q.shape[-2], k.shape[-2])
  let query = |r| minimum(first + r, queries - 1)
  let row = |x, i| _like(scale, prim.read(x, prim.join(_unstretched(item, x.shape[:-2]), [i])))
  let last_key = first + keys - queries  # Of the first query.
  let seen = if causal { clip(last_key + rows, 0, keys) } else { keys }
  let scores = |start, count| {
    let products = (row(q, query(r)) * scale for r < rows) @ (row(k, start + j) for j < count).T
    (if causal and start + j > last_key + r { -inf }
     else { _masked(products[r, j], mask, prim.join(item, [query(r), start + j])) }
     for r < rows, j < count)
  }
  let values = |start, count| (row(v, start + j) for j < count)
  if q.device == cpu { return _weighted_by_softmax(scores(0, seen), values(0, seen)) }
  let width = _GPU_KEY_BLOCK
  let in_block = |f| |step| f(step * width, clip(seen - step * width, 0, width))
  _weighted_in_steps((seen + width - 1) // width, in_block(scores), in_block(values),
                     zeros([rows, v.shape[-1]], scale.dtype))
}

# Attention and its levels, for tensors that have been checked.
fn _attend(q, k, v, mask, causal, scale, batch, dtype) {
  let queries = q.shape[-2]
  let most = if q.device == cpu { _query_block(queries, causal) } else { _GPU_QUERY_BLOCK }
  let blocks = (queries + most - 1) // most
  let rows = if q.device == cpu { (queries + maximum(blocks, 1) - 1) // maximum(blocks, 1) }
             else { minimum(queries, most) }
  let tiles = prim.tabulate(prim.join(batch, [blocks]), |at| {
    let (y, levels) = _attend_block(q, k, v, mask, causal, scale, at[:-1], at[-1] * rows, rows)
    (dtype(y), levels)
  })
  map(|x| _section(flatten(x, len(batch), len(batch) + 1), len(batch), 0, queries), tiles)
}

# softmax(q @ k.T * scale) @ v; by default `scale` is 1 / sqrt(q.shape[-1]). A bool mask keeps
# where it is true, a float mask is added, and `causal` aligns the last query with the last key.
# A query that sees no key gives zeros.
fn attention(q, k, v, mask=none, causal=false, scale=none) {
  let (q, k, v) = [_ranked(x, "attention", 2, none) for x in (q, k, v)]
  let depth = prim.same_size(q.shape[-1], k.shape[-1],
                             "the last axes of ", q, " and ", k, " must match")
  prim.same_size(k.shape[-2], v.shape[-2], k, " and ", v, " must have the same number of rows")
  if mask != none and _is_integer(mask) {
    prim.fail("attention's mask must hold bools or floats, and not ", mask)
  }
  let batch = prim.broadcast_shapes(prim.broadcast_shapes(q.shape[:-2], k.shape[:-2]), v.shape[:-2])
  let (queries, keys) = (q.shape[-2], k.shape[-2])
  let mask = if mask == none { none } else { broadcast_to(mask, prim.join(batch, [queries, keys])) }
  let dtype = _float_type(prim.result_type(q, k, v))
  let scale = _working_type(dtype)(_default(scale, 1 / sqrt(maximum(depth, 1))))
  if not prim.differentiating() { return _attend(q, k, v, mask, causal, scale, batch, dtype)[0] }
  let (q, k, v) = [broadcast_to(_like(scale, x), prim.join(batch, x.shape[-2:])) for x in (q, k, v)]
  let attend = |q, k, v, mask, scale| _attend(q, k, v, mask, causal, scale, batch, scale.dtype)
  let rule = |q, k, v, mask, scale, y, g| _attention_gradients(q, k, v, mask, causal, scale, y, g)
  dtype(custom_vjp(attend, rule)(q, k, v, mask, scale)[0])
}

# Rotary position embedding of x[..., S, C]. Row `s` turns each pair of elements (i, i + C / 2) by
# the angle (offset + s) / base ** (2 * i / C).
fn rope(x, offset=0, base=10000) {
  let wide = _widened(_ranked(x, "rope", 2, none))
  let (rows, size, last) = (wide.shape[-2], wide.shape[-1], wide.ndim - 1)
  prim.check(size % 2 == 0, "rope needs a last axis of even size, and not ", size)
  let half = size // 2
  # In f32, the angles of late positions would be off in their third decimal place.
  let frequency[i < half] = f64(base) ** (-i / half)
  let angle[s < rows, i < half] = (f64(offset) + s) * frequency[i]
  let (cosine, sine) = (_like(wide, cos(angle)), _like(wide, sin(angle)))
  _narrowed(prim.tabulate(wide.shape, |at| {
    let turned = |i, partner, sign| {
      let (own, other) = (prim.read(wide, at), prim.read(wide, _replaced(at, last, partner)))
      own * prim.read(cosine, [at[-2], i]) + sign * other * prim.read(sine, [at[-2], i])
    }
    let i = at[-1]
    if i < half { turned(i, i + half, -1) } else { turned(i - half, i - half, 1) }
  }), x)
}

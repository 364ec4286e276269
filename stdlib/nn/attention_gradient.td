# The gradient of attention. It makes the weights again from each row's level, a block at a time, so
# no matrix of scores is stored.
#
# A *head* is one batch item's `(q, k, v, g, levels, drifts, masked, reach, scale)`. `g` is the
# result's cotangent. A row's drift is the mean slope of its weights. `masked(score, i, j)` applies
# the mask, and the query `i` sees the keys up to `i + reach`, if that is not `none`.

const _KEY_BLOCK = 64

fn _rows(x, first, count) { _section(x, 0, first, count) }

# For `count` keys from `start` and `rows` queries from `first`: the weights, and the gradient by the
# scores times `gain`, by default the scale. Both have a row for each key.
fn _weights_and_slopes(head, start, count, first, rows, gain=none) {
  let (q, k, v, g, levels, drifts, masked, reach, scale) = head
  let products = (_rows(k, start, count) * scale) @ _rows(q, first, rows).T
  let weights = (
    if reach != none and start + j > first + i + reach { _like(q, 0) }
    else { exp(masked(products[j, i], first + i, start + j) - prim.read(levels, [first + i])) }
    for j < count, i < rows)
  let pulls = _rows(v, start, count) @ _rows(g, first, rows).T
  (weights, weights * (pulls - _rows(drifts, first, rows)) * _default(gain, scale))
}

fn _first_query(head, key) {
  let (q, reach) = (head[0], head[7])
  if reach == none { 0 } else { clip(key - reach, 0, len(q)) }
}

# The three gradients, from every `step`th block of keys. Each block meets all its queries at once.
fn _head_gradients(head, first_block, step) {
  let (q, k, v, g) = head[:4]
  var (dq, dk, dv) = (zeros_like(q), zeros_like(k), zeros_like(v))
  let width = _KEY_BLOCK
  for start in range(first_block * width, len(k), step * width) {
    let (count, first) = (clip(len(k) - start, 0, width), _first_query(head, start))
    let rows = maximum(len(q) - first, 0)
    let (weights, slopes) = _weights_and_slopes(head, start, count, first, rows)
    dv[start:start + count] = weights @ _rows(g, first, rows)
    dk[start:start + count] = slopes @ _rows(q, first, rows)
    dq[first:first + rows] += slopes.T @ _rows(k, start, count)
  }
  (dq, dk, dv)
}

# With few heads, threads share each one's keys. The shape alone decides that.
fn _gradients_on_cpu(head_at, batch) {
  let parts = 8 // maximum(_product(batch), 1)
  if parts <= 1 { return prim.tabulate(batch, |item| _head_gradients(head_at(item), 0, 1)) }
  let shares = prim.tabulate(prim.join(batch, [parts]), |at|
    _head_gradients(head_at(at[:-1]), at[-1], parts))
  map(|x| sum(x, len(batch)), shares)
}

# On a GPU each block of queries, and each block of keys, sums its own gradient in shared memory.
fn _query_block_gradient(head, first) {
  let (q, k, reach) = (head[0], head[1], head[7])
  let (rows, width) = (clip(len(q) - first, 0, _GPU_QUERY_BLOCK), _GPU_QUERY_BLOCK)
  let seen = if reach == none { len(k) } else { clip(first + rows + reach, 0, len(k)) }
  var dq = zeros([rows, q.shape[1]], q.dtype)
  for start in range(0, seen, width) {
    let count = clip(seen - start, 0, width)
    dq += _weights_and_slopes(head, start, count, first, rows)[1].T @ _rows(k, start, count)
  }
  _filled_up(dq)
}

fn _key_block_gradients(head, start) {
  let (q, k, v, g) = head[:4]
  let (count, width) = (clip(len(k) - start, 0, _GPU_QUERY_BLOCK), _GPU_QUERY_BLOCK)
  var (dk, dv) = (zeros([count, k.shape[1]], k.dtype), zeros([count, v.shape[1]], v.dtype))
  for first in range(_first_query(head, start), len(q), width) {
    let rows = clip(len(q) - first, 0, width)
    let (weights, slopes) = _weights_and_slopes(head, start, count, first, rows)
    dv += weights @ _rows(g, first, rows)
    dk += slopes @ _rows(q, first, rows)
  }
  (_filled_up(dk), _filled_up(dv))
}

fn _filled_up(x) {
  (if i < len(x) { prim.read(x, [i, c]) } else { _like(x, 0) } for i < _GPU_QUERY_BLOCK, c < x.shape[1])
}

fn _gradients_on_gpu(head_at, batch, queries, keys) {
  let by_blocks = |count, f| {
    let blocks = (count + _GPU_QUERY_BLOCK - 1) // _GPU_QUERY_BLOCK
    let tiles = prim.tabulate(prim.join(batch, [blocks]), |at|
      f(head_at(at[:-1]), at[-1] * _GPU_QUERY_BLOCK))
    map(|x| _section(flatten(x, -3, -2), len(batch), 0, count), tiles)
  }
  let (dk, dv) = by_blocks(keys, _key_block_gradients)
  (by_blocks(queries, _query_block_gradient), dk, dv)
}

# The gradients by q, k, v, the mask and the scale. Those that nobody wants are never computed:
# only the last two need a head's scores whole.
fn _attention_gradients(q, k, v, mask, causal, scale, result, cotangent) {
  let ((y, levels), (g, level_slopes)) = (result, cotangent)
  let (batch, queries, keys) = (q.shape[:-2], q.shape[-2], k.shape[-2])
  let drifts = sum(g * y, -1) - level_slopes
  let reach = if _is_exactly(causal, false) { none } else { where(causal, keys - queries, keys) }
  let head_at = |item| prim.tuple(prim.join(
    [prim.read(x, item) for x in (q, k, v, g, levels, drifts)],
    [|score, i, j| _masked(score, mask, prim.join(item, [i, j])), reach, scale]))
  let (dq, dk, dv) = if q.device == cpu { _gradients_on_cpu(head_at, batch) }
                     else { _gradients_on_gpu(head_at, batch, queries, keys) }
  let dscores = |item| _weights_and_slopes(head_at(item), 0, keys, 0, queries, 1)[1].T
  let dmask = if mask == none or mask.dtype == bool { none } else { prim.tabulate(batch, dscores) }
  let dscale = prim.tabulate(batch, |item|
    sum(dscores(item) @ prim.read(k, item) * prim.read(q, item)))
  (dq, dk, dv, dmask, sum(dscale))
}

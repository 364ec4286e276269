# Sorting and counting.

# Maps each vector along an axis, or the flattened tensor, to a vector or a tuple of them.
fn _along(x, axis, f) {
  let x = _tensor(x)
  if axis == none { return f(if x.ndim == 1 { x } else { flatten(x) }) }
  let (axis, last) = (prim.axis(axis, x.ndim), x.ndim - 1)
  if last == 0 { return f(x) }
  let order = prim.join(_axes_where(x.ndim, |a| a != axis), [axis])
  let rows = transpose(x, order)
  let results = prim.tabulate(rows.shape[:last], |at| f(prim.read(rows, at)))
  map(|y| transpose(y, [_position(order, a) for a in range(x.ndim)]), results)
}

fn _picked(vector, order) { (prim.read(vector, [order[i]]) for i) }

fn _precedes(a, b, descending) {
  if descending { (a > b) | (isnan(a) & ~isnan(b)) } else { _precedes(b, a, true) }
}

# The stable order of a short vector. It counts what precedes each element, which whole vectors can do
# for many rows at once.
fn _counted_order(vector, descending) {
  let is_before = |j, i| {
    let (other, own) = (prim.read(vector, [j]), prim.read(vector, [i]))
    where(j < i, ~_precedes(own, other, descending), _precedes(other, own, descending))
  }
  let places = (prim.total(i32(is_before(j, i)) for j < len(vector)) for i < len(vector))
  (i64(prim.total(where(places[i] == i32(k), i32(i), 0) for i)) for k < len(vector))
}

# What `f` makes of a vector's stable order. Each way calls it, so that a sort sees its own readers.
fn _with_order(vector, descending, f) {
  # A GPU sorts all rows at once, which a branch would keep it from.
  let may_count = vector.device == cpu or prim.is_fixed(len(vector))
  if may_count and len(vector) <= 16 { return f(_counted_order(vector, descending)) }
  f(prim.argsort(vector, descending))
}

# The first `count` positions of argsort, kept in order by insertion. Most elements lose to the last
# of them at once, so for a small count this is much cheaper than sorting.
fn _first_few(vector, count, descending) {
  let precedes = |a, b| _precedes(a, b, descending)
  var order = zeros([count], i64)
  let ranked = |order, place| prim.read(vector, [prim.read(order, [place])])
  let width = 64
  for start in range(0, if count > 0 { len(vector) } else { 0 }, width) {
    # Soon most blocks hold nothing that beats the last so far, which whole vectors can tell.
    let block = _section(vector, 0, start, clip(len(vector) - start, 0, width))
    if start >= count and not any(precedes(block, ranked(order, count - 1))) { continue }
    for i in range(start, start + len(block)) {
      var place = minimum(i, count)
      while place > 0 and precedes(prim.read(vector, [i]), ranked(order, place - 1)) {
        if place < count { order[place] = order[place - 1] }
        place -= 1
      }
      if place < count { order[place] = i }
    }
  }
  order
}

# In a short vector the insertions are many, and hard to foresee, so it is quicker to take out the
# best key again and again. Also tells whether that order holds: it may not once the best is no better than
# what marks a taken place.
fn _take_out_best(vector, count, descending) {
  let mark = if _is_float(vector) { if descending { -inf } else { inf } }
             else if descending { min(vector) } else { max(vector) }
  var (left, order, holds) = (vector, zeros([count], i64), true)
  for place in range(count) {
    let best = if descending { argmax(left) } else { argmin(left) }
    holds = holds & _precedes(prim.read(left, [best]), mark, descending)
    order[place] = best
    left[best] = mark
  }
  (order, holds)
}

# The same for a constant count, by insertion with no branch. The best so far are scalars, so whole
# vectors take many rows at once.
fn _keep_best(vector, count, descending) {
  let vector = if _is_float(vector) { _widened(stop_gradient(vector)) } else { vector }
  var best = [(_like(vector, 0), i32(0)) for _ in range(count)]
  for i in range(len(vector)) {
    let new = (prim.read(vector, [i]), i32(i))
    let beats = [(i <= place) | _precedes(new[0], best[place][0], descending) for place in range(count)]
    let either = |is_first, first, second| map(|a, b| where(is_first, a, b), first, second)
    let entrant = |place| if place == 0 { new } else { either(beats[place - 1], best[place - 1], new) }
    best = [either(beats[place], entrant(place), best[place]) for place in range(count)]
  }
  i64(stack([position for (_, position) in best]))
}

# For a GPU. The best `count` elements lie in the `count` groups whose own best come first, so two
# short sorts find them. The groups are taken in their order, which keeps equal elements in theirs.
fn _best_by_groups(vector, count, descending) {
  let keys = if _is_float(vector) { _widened(stop_gradient(vector)) } else { vector }
  let size = len(keys)
  let width = if prim.is_constant(count) and count > 32 { 16 } else { 64 }
  let at = |position| prim.read(keys, [minimum(position, size - 1)])
  let best = |group| {
    let members = (at(group * width + i) for i < width)
    if descending { max(members) }
    else if not _is_float(keys) { min(members) }
    else { where(all(isnan(members)), nan, min(where(isnan(members), inf, members))) }
  }
  let ranked = prim.argsort((best(group) for group < (size + width - 1) // width), descending)
  let chosen = (prim.read(ranked, [i]) for i < minimum(count, len(ranked)))
  let groups = _picked(chosen, prim.argsort(chosen, false))
  let position = |i| prim.read(groups, [i // width]) * width + i % width
  let rivals = (at(position(i)) for i < len(groups) * width)
  # What fills up the last group must lose to everything.
  let worst = if _is_float(keys) { if descending { -inf } else { nan } }
              else if descending { ~_peak(~rivals, none, false) } else { _peak(rivals, none, false) }
  let order = prim.argsort((where(position(i) < size, rivals[i], worst) for i), descending)
  (position(prim.read(order, [i])) for i < count)
}

fn _best_on_gpu(vector, count, descending) {
  if prim.is_fixed(len(vector)) and len(vector) <= 2048 {
    return _section(prim.argsort(vector, descending), 0, 0, count)
  }
  _best_by_groups(vector, count, descending)
}

fn _best_few(vector, count, descending) {
  if prim.is_constant(count) and count >= 1 {
    let longest = if count <= 8 { 256 } else if vector.device == cpu { 64 } else { -1 }
    if prim.is_fixed(len(vector)) and len(vector) <= longest { return _keep_best(vector, count, descending) }
  }
  if vector.device != cpu { return _best_on_gpu(vector, count, descending) }
  if len(vector) <= 16 { return _section(_counted_order(vector, descending), 0, 0, count) }
  if count > 4 and len(vector) <= 24 * count { return _section(prim.argsort(vector, descending), 0, 0, count) }
  let (order, holds) = if len(vector) <= 4096 { _take_out_best(vector, count, descending) }
                       else { (zeros([count], i64), false) }
  if holds { order } else { _first_few(vector, count, descending) }
}

# The elements in order along an axis. NaN counts as the largest.
fn sort(x, axis=-1, descending=false) {
  _along(x, axis, |vector| {
    prim.sorted(_with_order(vector, descending, |order| _picked(vector, order)), vector, descending)
  })
}

# The positions that sort `x` along an axis. Equal elements keep their order.
fn argsort(x, axis=-1, descending=false) {
  _along(x, axis, |vector| _with_order(vector, descending, |order| order))
}

# The `k` largest or smallest elements along an axis, best first, as `(values, positions)`.
fn topk(x, k, axis=-1, largest=true) {
  let (x, k) = (_tensor(x), _integer(k, "k"))
  let size = _count(x, axis)
  prim.check(k >= 0 and k <= size, "topk cannot take ", k, " elements out of ", size)
  _along(x, axis, |vector| {
    let order = if k <= 16 { _best_few(vector, k, largest) }
                else if vector.device != cpu { _best_on_gpu(vector, k, largest) }
                else { _section(prim.argsort(vector, largest), 0, 0, k) }
    (_picked(vector, order), order)
  })
}

# The positions of the elements that are not zero: a tuple with one vector for each axis.
fn nonzero(x) {
  let x = _ranked(x, "nonzero", 1, none)
  prim.tuple(_unravelled(arange(_product(x.shape))[flatten(_truth(x))], x.shape))
}

# How often each of 0, 1, ... max(x) occurs in a vector of integers, or the sum of its `weights`.
# Counts are i64, and sums floats.
fn bincount(x, weights=none, minlength=0) {
  let (x, minlength) = (_ranked(x, "bincount", 1, 1), _integer(minlength, "minlength"))
  if _is_float(x) { prim.fail("bincount counts integers, and not ", x) }
  prim.check(minlength >= 0, "`minlength` cannot be negative, but is ", minlength)
  let bins = if x.dtype == u8 { x } else { i64(x) }
  if x.dtype != u8 { prim.check(not any(bins < 0), "bincount cannot count negative numbers") }
  let size = maximum(if len(x) > 0 { i64(_peak(bins, none, false)) + 1 } else { 0 }, minlength)
  let amounts = if weights == none { ones_like(bins, i64) } else { _widened(_tensor(weights)) }
  _require_shape(amounts, x.shape, "`weights`")
  # With room for every byte, none needs a check.
  var room = zeros([if x.dtype == u8 { 256 } else { size }], amounts.dtype)
  room[bins] += amounts
  let counts = if x.dtype == u8 { (if i < 256 { room[i] } else { 0 } for i < size) } else { room }
  if weights == none { counts } else { _float_type(weights)(counts) }
}

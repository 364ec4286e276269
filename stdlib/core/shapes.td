# The functions that rearrange elements. Each is an index map, which fuses into its reader.

# A view whose element `at` lies at `source(at, a)` along each axis `a` of `x`.
fn _rearranged(x, shape, source) {
  prim.tabulate(shape, |at| prim.read(x, [source(at, a) for a in range(x.ndim)]))
}

# The same elements, in row-major order, in another shape. One size may be -1, for "the rest".
fn reshape(x, shape) { prim.reshape(x, shape) }

# `x` stretched to a shape, by the rules of broadcasting.
fn broadcast_to(x, shape) { prim.broadcast_to(x, shape) }

# Merges the axes from `start_axis` to `end_axis` inclusive: by default all of them.
fn flatten(x, start_axis=0, end_axis=-1) {
  let x = _tensor(x)
  let shape = if x.ndim == 0 { [1] } else { x.shape }
  let (first, last) = (prim.axis(start_axis, len(shape)), prim.axis(end_axis, len(shape)))
  if first > last { prim.fail("flatten's start_axis, ", first, ", is after its end_axis, ", last) }
  reshape(x, prim.join(shape[:first], [_product(shape[first:last + 1])], shape[last + 1:]))
}

# Reorders the axes: axis `i` of the result is `axes[i]` of `x`. By default it reverses them.
fn transpose(x, axes=none) {
  let x = _tensor(x)
  let order = prim.axes(_default(axes, [x.ndim - 1 - a for a in range(x.ndim)]), x.ndim)
  if len(order) != x.ndim {
    prim.fail("transpose needs all ", x.ndim, " axes of ", x, " in some order, and not ", order)
  }
  _rearranged(x, [x.shape[a] for a in order], |at, a| at[_position(order, a)])
}

# Removes axes of size 1: those given, or else all whose size is the constant 1.
fn squeeze(x, axis=none) {
  let x = _tensor(x)
  let gone = prim.axes(_default(axis, _axes_where(x.ndim, |a| _is_exactly(x.shape[a], 1))), x.ndim)
  for a in gone { prim.same_size(x.shape[a], 1, "axis ", a, " of ", x, " cannot be squeezed out") }
  let kept = _axes_where(x.ndim, |a| not _holds(gone, a))
  let source = |at, a| if _holds(gone, a) { 0 } else { at[_position(kept, a)] }
  _rearranged(x, [x.shape[a] for a in kept], source)
}

# Adds an axis of size 1, or several. `axis` counts the axes of the result.
fn unsqueeze(x, axis) {
  let x = _tensor(x)
  let rank = x.ndim + len(_list(axis))
  let added = prim.axes(_list(axis), rank)
  let kept = _axes_where(rank, |a| not _holds(added, a))
  let shape = [if _holds(added, a) { 1 } else { x.shape[_position(kept, a)] } for a in range(rank)]
  _rearranged(x, shape, |at, a| at[kept[a]])
}

fn _parts(tensors, user) {
  if not _is_sequence(tensors) {
    prim.fail(user, " takes a list of tensors, and not ", tensors, "\nwrite `", user, "([a, b])`")
  }
  if len(tensors) == 0 { prim.fail(user, " needs at least one tensor") }
  let parts = _tensors(_list(tensors))
  for part in parts[1:] {
    if part.ndim != parts[0].ndim {
      prim.fail(user, " needs tensors of one rank, but is given ", parts[0], " and ", part)
    }
  }
  parts
}

fn _common_type(parts) {
  let half = len(parts) // 2
  if half == 0 { parts[0].dtype }
  else { prim.result_type(_common_type(parts[:half]), _common_type(parts[half:])) }
}

# Reads the parts as if they lay end to end along an axis, finding the right one by halving.
fn _read_joined(parts, axis, at, dtype) {
  let half = len(parts) // 2
  if half == 0 { return dtype(prim.read(parts[0], at)) }
  let border = _joined_size(parts[:half], axis)
  if at[axis] < border { _read_joined(parts[:half], axis, at, dtype) }
  else { _read_joined(parts[half:], axis, _replaced(at, axis, at[axis] - border), dtype) }
}

fn _joined_size(parts, axis) {
  let half = len(parts) // 2
  if half == 0 { parts[0].shape[axis] }
  else { _joined_size(parts[:half], axis) + _joined_size(parts[half:], axis) }
}

# A list of tensors joined end to end along an axis. With `axis=none` they are flattened first.
fn concat(tensors, axis=0) {
  if axis == none { return concat([flatten(part) for part in _tensors(_list(tensors))]) }
  let parts = _parts(tensors, "concat")
  let first = parts[0]
  if first.ndim == 0 { prim.fail("concat cannot join scalars\n`stack` makes a vector of them") }
  let axis = prim.axis(axis, first.ndim)
  for part in parts[1:] {
    for a in _axes_where(first.ndim, |a| a != axis) {
      prim.same_size(first.shape[a], part.shape[a],
                     first, " and ", part, " may differ only in axis ", axis)
    }
  }
  let shape = _replaced(first.shape, axis, _joined_size(parts, axis))
  prim.tabulate(shape, |at| _read_joined(parts, axis, at, _common_type(parts)))
}

# A list of tensors of one shape, joined along a new axis.
fn stack(tensors, axis=0) {
  let parts = _parts(tensors, "stack")
  for part in parts[1:] { _require_shape(part, parts[0].shape, "each tensor in a stack") }
  concat([unsqueeze(part, axis) for part in parts], axis)
}

# `count` places of an axis, from `start`. The caller answers for the range.
fn _section(x, axis, start, count) {
  let source = |at, a| if a == axis { start + at[a] } else { at[a] }
  _rearranged(x, _replaced(x.shape, axis, count), source)
}

# A list of the pieces of `x` along an axis: a constant number of equal ones, or those between the
# positions in a list.
# Positions must ascend, and be in range.
fn split(x, indices_or_sections, axis=0) {
  let x = _ranked(x, "split", 1, none)
  let axis = prim.axis(axis, x.ndim)
  let size = x.shape[axis]
  if _is_sequence(indices_or_sections) {
    let given = [_integer(cut, "indices_or_sections") for cut in indices_or_sections]
    let from_front = |cut| if prim.is_constant(cut) and cut < 0 { size + cut } else { cut }
    let cuts = prim.join([0], [from_front(cut) for cut in given], [size])
    for (start, stop) in zip(cuts[:-1], cuts[1:]) {
      prim.check(start <= stop, "split needs ascending positions up to ", size, ", not ", given)
    }
    return [_section(x, axis, cuts[i], cuts[i + 1] - cuts[i]) for i in range(len(cuts) - 1)]
  }
  let count = _integer(indices_or_sections, "indices_or_sections")
  if not (prim.is_constant(count) and count > 0) {
    prim.fail("split needs a positive constant number of pieces, and not ", count)
  }
  prim.check(size % count == 0, "a size of ", size, " does not split into ", count, " equal pieces")
  [_section(x, axis, i * (size // count), size // count) for i in range(count)]
}

# Reverses the order along some axes: by default all of them.
fn flip(x, axis=none) {
  let x = _tensor(x)
  let axes = prim.axes(axis, x.ndim)
  _rearranged(x, x.shape, |at, a| if _holds(axes, a) { x.shape[a] - 1 - at[a] } else { at[a] })
}

fn _rolled(x, shifts, axes) {
  if len(axes) == 0 { return x }
  let axis = prim.axis(axes[0], x.ndim)
  let size = x.shape[axis]
  let asked = _integer(shifts[0], "shift")
  let shift = asked % maximum(size, 1)
  let read = |at, offset| prim.read(x, _replaced(at, axis, at[axis] + offset))
  let wrapped = |at| if at[axis] < shift { read(at, size - shift) } else { read(at, -shift) }
  # Of an open size the remainder is unknown, and would hide that only a thin border wraps.
  let is_near = if prim.is_constant(asked) { asked >= -4 and asked <= 4 } else { false }
  let y = prim.tabulate(x.shape, |at|
    if is_near and not prim.is_fixed(size) {
      prim.read(x, _replaced(at, axis, (at[axis] - asked) % size))
    } else {
      wrapped(at)
    })
  _rolled(y, shifts[1:], axes[1:])
}

# Moves elements `shift` places along an axis, or through the flattened tensor; those that leave at
# the end come back at the start. Both arguments may be lists.
fn roll(x, shift, axis=none) {
  let x = _tensor(x)
  if axis == none { return reshape(roll(flatten(x), shift, 0), x.shape) }
  let (shifts, axes) = (_list(shift), _list(axis))
  let count = if len(axes) == 1 { len(shifts) } else { len(axes) }
  _rolled(x, _each(shifts, count, "shift"), _each(axes, count, "axis"))
}

# `n`, `(before, after)` or a list of those pairs, as one pair for each axis.
fn _sides(value, rank, name) {
  let items = _list(value)
  let pairs = if len(items) > 0 and _is_sequence(items[0]) { items } else { [items] }
  [_each(pair, 2, name) for pair in _each(pairs, rank, name)]
}

# The place in an axis that `mode` copies to the place `i` outside it.
fn _pad_source(mode, i, size) {
  if mode == "edge" { return clip(i, 0, size - 1) }
  if mode == "wrap" { return i % size }
  let repeat = if mode == "symmetric" { 1 } else { 0 }
  let period = maximum(2 * (size - 1 + repeat), 1)
  minimum(i % period, period - repeat - i % period)
}

fn _padded(x, widths, mode, values) {
  if len(widths) == 0 { return x }
  let axis = x.ndim - len(widths)
  let (before, after) = [_integer(width, "pad_width") for width in widths[0]]
  let size = x.shape[axis]
  prim.check(before >= 0 and after >= 0,
             "`pad_width` cannot be negative, but has ", [before, after])
  prim.check(mode == "constant" or size > 0 or before + after == 0,
             "only the mode \"constant\" can pad an empty axis")
  let element = |at| {
    let i = at[axis] - before
    if (i >= 0) & (i < size) { prim.read(x, _replaced(at, axis, i)) }
    else if mode == "constant" { where(i < 0, _like(x, values[0][0]), _like(x, values[0][1])) }
    else { prim.read(x, _replaced(at, axis, _pad_source(mode, i, maximum(size, 1)))) }
  }
  let y = if _is_exactly(before + after, 0) { x }
          else { prim.tabulate(_replaced(x.shape, axis, before + size + after), element) }
  _padded(y, widths[1:], mode, values[1:])
}

# Extends each axis. `pad_width` and `constant_values` are one number, `(before, after)`, or such a
# pair for each axis. `mode` is "constant", "edge", "reflect", "symmetric" or "wrap".
fn pad(x, pad_width, mode="constant", constant_values=0) {
  let x = _tensor(x)
  _require_choice(mode, "mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
  let values = _sides(constant_values, x.ndim, "constant_values")
  _padded(x, _sides(pad_width, x.ndim, "pad_width"), mode, values)
}

# Keeps the elements of each matrix whose column less row is `wanted`.
fn _triangle(x, wanted) {
  prim.tabulate(x.shape, |at| where(wanted(at[-1] - at[-2]), prim.read(x, at), _like(x, 0)))
}

# Zeros above the diagonal of the last two axes, or above the one `k` places higher.
fn tril(x, k=0) { _triangle(_ranked(x, "tril", 2, none), |above| above <= _integer(k, "k")) }

# Zeros below the diagonal of the last two axes, or below the one `k` places higher.
fn triu(x, k=0) { _triangle(_ranked(x, "triu", 2, none), |above| above >= _integer(k, "k")) }

# Picks from each vector along an axis the positions in `indices`, which has the rank of `x`. The
# other axes broadcast.
# A negative position is an error.
fn take_along_axis(x, indices, axis=-1) {
  if axis == none { return take_along_axis(flatten(x), indices, 0) }
  let (x, indices) = (_tensor(x), _tensor(indices))
  if not _is_integer(indices) { prim.fail("`indices` must be integers, and not ", indices) }
  if indices.ndim != x.ndim {
    prim.fail("take_along_axis needs ", x, " and ", indices, " to have one rank")
  }
  let axis = prim.axis(axis, x.ndim)
  prim.tabulate(prim.broadcast_shapes(_replaced(x.shape, axis, 1), indices.shape), |at| {
    let position = prim.read(indices, _unstretched(at, indices.shape))
    prim.checked_read(x, _replaced(_unstretched(at, x.shape), axis, position))
  })
}

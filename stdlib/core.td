# The library that is always in scope, with NumPy's arguments and behaviour. It is written on the
# primitives of docs/primitives.md.
#
# Ranks, axes and dtypes are compile-time values, so the lists and most of the `if`s here are gone
# once a call has been checked. `at` is always the list of one element's indices. A name that starts
# with `_` is for the library only.

const pi = 3.141592653589793
const inf = 1.0 / 0.0
const nan = prim.op("abs", 0.0 / 0.0)

# ---- Arguments and types

fn _default(value, fallback) { if value == none { fallback } else { value } }

fn _is_sequence(x) { prim.kind(x) == "list" or prim.kind(x) == "tuple" }

fn _list(x) { if _is_sequence(x) { [item for item in x] } else { [x] } }

fn _tensor(x) { if prim.kind(x) == "tensor" { x } else { tensor(x) } }

# Like `_tensor`, but a weak number stays weak.
fn _operand(x) { if prim.kind(x) == "number" { x } else { _tensor(x) } }

# Converts in one step, so that a literal is not rounded to f32 on its way to f64.
fn _converted(x, dtype) {
  if dtype == none { return _tensor(x) }
  if prim.kind(dtype) != "dtype" {
    let hint = if prim.kind(dtype) == "str" { "write it without quotes" }
               else { "a shape is one argument, as in `zeros([2, 3])`" }
    prim.fail("`dtype` must be a dtype such as f32, and not ", dtype, "\n", hint)
  }
  if _is_sequence(x) { tensor(x, dtype=dtype) } else { dtype(x) }
}

fn _like(x, value) { _converted(value, x.dtype) }

fn _number_kind(x) { prim.dtype_kind(prim.result_type(x)) }

fn _is_float(x) { _number_kind(x) == "float" }

fn _is_integer(x) { _number_kind(x) == "signed" or _number_kind(x) == "unsigned" }

fn _is_exactly(x, constant) { prim.is_constant(x) and x == constant }

# The dtype that a float function of `x` gives, and the one that it computes in.
fn _float_type(x) { if _is_float(x) { prim.result_type(x) } else { f32 } }

fn _working_type(x) { if prim.result_type(x) == f64 { f64 } else { f32 } }

fn _widened(x) { if prim.kind(x) == "number" { 1.0 * x } else { _converted(x, _working_type(x)) } }

# `y`, computed from `_widened(x)`, rounded once to its final type.
fn _narrowed(y, x) { if prim.kind(x) == "number" { y } else { _float_type(x)(y) } }

fn _truth(x) { if _number_kind(x) == "bool" { x } else { _operand(x) != 0 } }

# An integer argument in 64 bits, whatever its own type.
fn _integer(x, name) {
  let is_scalar = prim.kind(x) == "number" or (prim.kind(x) == "tensor" and x.ndim == 0)
  if not (is_scalar and _is_integer(x)) { prim.fail("`", name, "` must be an integer, not ", x) }
  if prim.kind(x) == "number" { x } else { i64(x) }
}

# `x` as a tensor, which `user` needs to have from `fewest` to `most` axes.
fn _ranked(x, user, fewest, most) {
  let x = _tensor(x)
  if x.ndim < fewest or (most != none and x.ndim > most) {
    let bound = if most == none { " or more" }
                else if most > fewest { " or " + str(most) } else { "" }
    prim.fail(user, " needs a tensor of rank ", fewest, bound, ", but ", x, " has rank ", x.ndim)
  }
  x
}

fn _require_shape(x, shape, what) {
  if x.ndim != len(shape) { prim.fail(what, " must have the shape ", shape, ", but is ", x) }
  for (actual, wanted) in zip(x.shape, shape) {
    prim.same_size(actual, wanted, what, " must have the shape ", shape, ", but is ", x)
  }
}

# ---- Lists of sizes, axes and indices

fn _product(sizes) { if len(sizes) == 0 { 1 } else { sizes[0] * _product(sizes[1:]) } }

fn _holds(items, item) { len(items) > 0 and (items[0] == item or _holds(items[1:], item)) }

fn _position(items, item) { if items[0] == item { 0 } else { 1 + _position(items[1:], item) } }

fn _replaced(items, position, item) { prim.join(items[:position], [item], items[position + 1:]) }

# The axes below `rank` for which `wanted(axis)` holds.
fn _axes_where(rank, wanted) {
  if rank == 0 { [] }
  else { prim.join(_axes_where(rank - 1, wanted), if wanted(rank - 1) { [rank - 1] } else { [] }) }
}

# Where the element `at` of a broadcast result lies in an operand of this shape.
fn _unstretched(at, shape) {
  let skipped = len(at) - len(shape)
  [if _is_exactly(shape[a], 1) { 0 } else { at[skipped + a] } for a in range(len(shape))]
}

fn _unravelled(flat, shape) {
  let stride = |a| maximum(_product(shape[a + 1:]), 1)
  [(if a == 0 { flat } else { flat % stride(a - 1) }) // stride(a) for a in range(len(shape))]
}

# ---- Constructors

fn _placed(x, device, pinned) {
  if pinned { pin_memory(prim.on(x, device)) } else { prim.on(x, device) }
}

# A tensor of this shape with `fill_value` everywhere. Its dtype is the value's unless one is given.
fn full(shape, fill_value, dtype=none, device=none, pin_memory=false) {
  let value = _converted(fill_value, dtype)
  let x = if value.ndim == 0 { prim.tabulate(shape, |_| value) } else { broadcast_to(value, shape) }
  _placed(x, device, pin_memory)
}

# A tensor of zeros.
fn zeros(shape, dtype=f32, device=none, pin_memory=false) {
  full(shape, 0, _default(dtype, f32), device, pin_memory)
}

# A tensor of ones.
fn ones(shape, dtype=f32, device=none, pin_memory=false) {
  full(shape, 1, _default(dtype, f32), device, pin_memory)
}

# `fill_value` everywhere, with the shape, dtype and device of `x`.
fn full_like(x, fill_value, dtype=none, device=none, pin_memory=false) {
  let x = _tensor(x)
  let device = if device == none and not pin_memory { x.device } else { device }
  full(x.shape, fill_value, _default(dtype, x.dtype), device, pin_memory)
}

# Zeros with the shape, dtype and device of `x`.
fn zeros_like(x, dtype=none, device=none, pin_memory=false) {
  full_like(x, 0, dtype, device, pin_memory)
}

# Ones with the shape, dtype and device of `x`.
fn ones_like(x, dtype=none, device=none, pin_memory=false) {
  full_like(x, 1, dtype, device, pin_memory)
}

fn _in_f64(x) { if prim.kind(x) == "number" { 1.0 * x } else { f64(x) } }

# The numbers from `start` up to but not including `stop`, `step` apart. `arange(n)` starts at 0.
fn arange(start, stop=none, step=1, dtype=none, device=none, pin_memory=false) {
  let (start, stop) = if stop == none { (0, start) } else { (start, stop) }
  let natural = prim.result_type(start, stop, step)
  prim.check(step != 0, "the step of arange cannot be 0")
  let (count, start, step) = if _is_float(natural) {
    let steps = ceil((_in_f64(stop) - _in_f64(start)) / _in_f64(step))
    prim.check(steps < 2.0 ** 62, "arange cannot count from ", start, " to ", stop, " by ", step)
    (i64(steps), _in_f64(start), _in_f64(step))
  } else {
    let (start, step) = (_integer(start, "start"), _integer(step, "step"))
    (-((start - _integer(stop, "stop")) // step), start, step)
  }
  let element = |i| _converted(start + i * step, _default(dtype, natural))
  _placed((element(i) for i < maximum(count, 0)), device, pin_memory)
}

# `num` evenly spaced numbers from `start` to `stop`, which is the last one if `endpoint` holds.
fn linspace(start, stop, num=50, endpoint=true, dtype=none, device=none, pin_memory=false) {
  let dtype = _default(dtype, _float_type(prim.result_type(start, stop)))
  let (start, stop, num) = (_in_f64(start), _in_f64(stop), _integer(num, "num"))
  let gaps = maximum(if endpoint { num - 1 } else { num }, 1)
  let step = (stop - start) / gaps
  let finish = |x| _converted(if _is_float(_converted(0, dtype)) { x } else { floor(x) }, dtype)
  _placed((finish(where(i == gaps, stop, start + i * step)) for i < num), device, pin_memory)
}

# An `N` by `M` matrix with ones on its diagonal, or on the one `k` places above it.
fn eye(N, M=none, k=0, dtype=f32, device=none, pin_memory=false) {
  let (dtype, k) = (_default(dtype, f32), _integer(k, "k"))
  _placed((_converted(j - i == k, dtype) for i < N, j < _default(M, N)), device, pin_memory)
}

# ---- Element by element

# The absolute value.
fn abs(x) { if _number_kind(x) == "bool" { _operand(x) } else { prim.op("abs", x) } }

# -1, 0 or 1, as `x` is negative, zero or positive. NaN stays NaN.
fn sign(x) {
  let x = _operand(x)
  if _number_kind(x) == "bool" { x }
  else if _number_kind(x) == "unsigned" { minimum(x, 1) }
  else { where(x > 0, 1, where(x < 0, -1, abs(x))) }
}

# The square root.
fn sqrt(x) { prim.op("sqrt", x) }
# 1 / sqrt(x).
fn rsqrt(x) { prim.op("rsqrt", x) }
# e to the power `x`.
fn exp(x) { prim.op("exp", x) }
# 2 to the power `x`.
fn exp2(x) { prim.op("exp2", x) }
# exp(x) - 1, accurate near 0.
fn expm1(x) { prim.op("expm1", x) }
# The natural logarithm.
fn log(x) { prim.op("log", x) }
# The logarithm to base 2.
fn log2(x) { prim.op("log2", x) }
# log(1 + x), accurate near 0.
fn log1p(x) { prim.op("log1p", x) }
# The sine of an angle in radians.
fn sin(x) { prim.op("sin", x) }
# The cosine of an angle in radians.
fn cos(x) { prim.op("cos", x) }
# The tangent of an angle in radians.
fn tan(x) { prim.op("tan", x) }
# The inverse sine, from -pi/2 to pi/2.
fn asin(x) { prim.op("asin", x) }
# The inverse cosine, from 0 to pi.
fn acos(x) { prim.op("acos", x) }
# The inverse tangent, from -pi/2 to pi/2.
fn atan(x) { prim.op("atan", x) }
# The angle of the point (x, y), from -pi to pi.
fn atan2(y, x) { prim.op("atan2", y, x) }
# The hyperbolic sine.
fn sinh(x) { prim.op("sinh", x) }
# The hyperbolic cosine.
fn cosh(x) { prim.op("cosh", x) }
# The hyperbolic tangent.
fn tanh(x) { prim.op("tanh", x) }
# The error function.
fn erf(x) { prim.op("erf", x) }
# The logistic function, 1 / (1 + exp(-x)).
fn sigmoid(x) { _narrowed(1 / (1 + exp(-_widened(x))), x) }
# The nearest whole number at or below `x`, in the same dtype.
fn floor(x) { prim.op("floor", x) }
# The nearest whole number at or above `x`, in the same dtype.
fn ceil(x) { prim.op("ceil", x) }
# The smaller of each pair, or NaN if either is.
fn minimum(a, b) { prim.op("min", a, b) }
# The larger of each pair, or NaN if either is.
fn maximum(a, b) { prim.op("max", a, b) }
# `x` where the condition holds and `y` elsewhere. Both are computed everywhere.
fn where(condition, x, y) { prim.select(_truth(condition), x, y) }
# Whether each element is NaN.
fn isnan(x) { _operand(x) != _operand(x) }
# Whether each element is an infinity of either sign.
fn isinf(x) { abs(_widened(x)) == inf }

# Rounds to this many decimal places, which may be negative. A tie goes to the even neighbour.
fn round(x, decimals=0) {
  let (x, decimals) = (_operand(x), _integer(decimals, "decimals"))
  if _is_exactly(decimals, 0) { return prim.op("round", x) }
  let wide = if _is_float(x) { _widened(x) } else { _in_f64(x) }
  let scale = 10.0 ** abs(decimals)
  let y = if decimals > 0 { round(wide * scale) / scale } else { round(wide / scale) * scale }
  if _is_float(x) { _narrowed(y, x) } else { where(decimals >= 0, x, prim.result_type(x)(y)) }
}

# `x` held between two bounds, either of which may be `none`. If they cross, `max` wins.
fn clip(x, min=none, max=none) {
  let raised = if min == none { _operand(x) } else { maximum(x, min) }
  if max == none { raised } else { minimum(raised, max) }
}

# ---- Reductions. `axis` is one axis, a list of them, or `none` for all.

fn _count(x, axis) { _product([x.shape[a] for a in prim.axes(axis, x.ndim)]) }

# The largest element, or the dtype's lowest value if there is none.
fn _peak(x, axis, keepdims) { prim.reduce("unchecked_max", x, axis, keepdims) }

# The sum. Bools and integers give i64, unless `dtype` names the type to convert to and to give.
fn sum(x, axis=none, keepdims=false, dtype=none) {
  _converted(prim.reduce("sum", _converted(x, dtype), axis, keepdims), dtype)
}

# The product, with the types of `sum`.
fn prod(x, axis=none, keepdims=false, dtype=none) {
  _converted(prim.reduce("prod", _converted(x, dtype), axis, keepdims), dtype)
}

# The average. That of nothing is NaN.
fn mean(x, axis=none, keepdims=false, dtype=none) {
  let x = _converted(x, dtype)
  let average = sum(_widened(x), axis, keepdims) / _count(x, axis)
  _default(dtype, _float_type(x))(average)
}

fn _variance(x, axis, keepdims, ddof) {
  let x = _widened(_tensor(x))
  let deviation = x - mean(x, axis, true)
  sum(deviation * deviation, axis, keepdims) / maximum(_count(x, axis) - ddof, 0)
}

# The sum of squared deviations from the mean, divided by the count less `ddof`.
fn variance(x, axis=none, keepdims=false, ddof=0) {
  _float_type(x)(_variance(x, axis, keepdims, ddof))
}

# The standard deviation: the square root of `variance`.
fn std(x, axis=none, keepdims=false, ddof=0) {
  _float_type(x)(sqrt(_variance(x, axis, keepdims, ddof)))
}

# The smallest element, or NaN if there is one. That of nothing is an error.
fn min(x, axis=none, keepdims=false) { prim.reduce("min", x, axis, keepdims) }

# The largest element, or NaN if there is one. That of nothing is an error.
fn max(x, axis=none, keepdims=false) { prim.reduce("max", x, axis, keepdims) }

# The position of the first NaN or smallest element, along one axis or in the flattened tensor.
fn argmin(x, axis=none, keepdims=false) { prim.reduce("argmin", x, axis, keepdims) }

# The position of the first NaN or largest element, along one axis or in the flattened tensor.
fn argmax(x, axis=none, keepdims=false) { prim.reduce("argmax", x, axis, keepdims) }

# Whether some element is true, or not zero.
fn any(x, axis=none, keepdims=false) { _peak(_truth(x), axis, keepdims) }

# Whether every element is true, or not zero.
fn all(x, axis=none, keepdims=false) { ~any(~_tensor(_truth(x)), axis, keepdims) }

# log(sum(exp(x))), without overflow.
fn logsumexp(x, axis=none, keepdims=false) {
  let wide = _widened(_tensor(x))
  let peak = _peak(wide, axis, true)
  let shift = where(isinf(peak), 0, peak)
  let y = log(sum(exp(wide - shift), axis, true)) + shift
  _float_type(x)(if keepdims { y } else { squeeze(y, prim.axes(axis, y.ndim)) })
}

fn _scan(how, x, axis, dtype) {
  let x = _converted(x, dtype)
  _converted(prim.scan(how, if axis == none { flatten(x) } else { x }, _default(axis, 0)), dtype)
}

# The running sum along one axis, or of the flattened tensor, with the types of `sum`.
fn cumsum(x, axis=none, dtype=none) { _scan("cumsum", x, axis, dtype) }

# The running product along one axis, or of the flattened tensor, with the types of `sum`.
fn cumprod(x, axis=none, dtype=none) { _scan("cumprod", x, axis, dtype) }

# ---- Sorting and counting

# Maps each vector along an axis, or the flattened tensor, to a vector or a tuple of them.
fn _along(x, axis, f) {
  let x = _tensor(x)
  if axis == none { return f(flatten(x)) }
  let (axis, last) = (prim.axis(axis, x.ndim), x.ndim - 1)
  let order = prim.join(_axes_where(x.ndim, |a| a != axis), [axis])
  let rows = transpose(x, order)
  let results = prim.tabulate(rows.shape[:last], |at| f(prim.read(rows, at)))
  map(|y| transpose(y, [_position(order, a) for a in range(x.ndim)]), results)
}

fn _picked(vector, order) { (prim.read(vector, [order[i]]) for i) }

# The first `count` positions of argsort, kept in order by insertion. Most elements lose to the last
# of them at once, so for a small count this is much cheaper than sorting.
fn _first_few(vector, count, descending) {
  let is_above = |a, b| (a > b) | (isnan(a) & ~isnan(b))
  let precedes = |a, b| if descending { is_above(a, b) } else { is_above(b, a) }
  var order = zeros([count], i64)
  for i in range(len(vector)) {
    var place = minimum(i, count)
    while place > 0 and precedes(vector[i], prim.read(vector, [prim.read(order, [place - 1])])) {
      if place < count { order[place] = order[place - 1] }
      place -= 1
    }
    if place < count { order[place] = i }
  }
  order
}

# The elements in order along an axis. NaN counts as the largest.
fn sort(x, axis=-1, descending=false) {
  _along(x, axis, |vector| _picked(vector, prim.argsort(vector, descending)))
}

# The positions that sort `x` along an axis. Equal elements keep their order.
fn argsort(x, axis=-1, descending=false) {
  _along(x, axis, |vector| prim.argsort(vector, descending))
}

# The `k` largest or smallest elements along an axis, best first, as `(values, positions)`.
fn topk(x, k, axis=-1, largest=true) {
  let (x, k) = (_tensor(x), _integer(k, "k"))
  let size = _count(x, axis)
  prim.check(k >= 0 and k <= size, "topk cannot take ", k, " elements out of ", size)
  _along(x, axis, |vector| {
    let order = if k <= 16 { _first_few(vector, k, largest) }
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
fn bincount(x, weights=none, minlength=0) {
  let (x, minlength) = (_ranked(x, "bincount", 1, 1), _integer(minlength, "minlength"))
  if _is_float(x) { prim.fail("bincount counts integers, and not ", x) }
  prim.check(minlength >= 0, "`minlength` cannot be negative, but is ", minlength)
  let bins = i64(x)
  prim.check(not any(bins < 0), "bincount cannot count negative numbers")
  let size = maximum(_peak(bins, none, false) + 1, minlength)
  let amounts = if weights == none { ones_like(bins) } else { _widened(_tensor(weights)) }
  _require_shape(amounts, x.shape, "`weights`")
  var counts = zeros([size], amounts.dtype)
  counts[bins] += amounts
  if weights == none { counts } else { _float_type(weights)(counts) }
}

# ---- Shapes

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
  let parts = [_tensor(part) for part in tensors]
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
  if axis == none { return concat([flatten(part) for part in tensors]) }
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
  let shift = _integer(shifts[0], "shift") % maximum(size, 1)
  let read = |at, offset| prim.read(x, _replaced(at, axis, at[axis] + offset))
  let y = prim.tabulate(x.shape, |at|
    if at[axis] < shift { read(at, size - shift) } else { read(at, -shift) })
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

# An argument that gives one value for all, or `count` of them, as a list of `count`.
fn _each(value, count, name) {
  let values = _list(value)
  if len(values) != 1 and len(values) != count {
    prim.fail("`", name, "` must have one value or ", count, ", but has ", len(values))
  }
  [values[i % len(values)] for i in range(count)]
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

fn _require_choice(value, name, choices) {
  if prim.kind(value) != "str" { prim.fail("`", name, "` must be a string, and not ", value) }
  prim.check(_holds(choices, value),
             "`", name, "` must be ", _alternatives(choices), ", and not \"", value, "\"")
}

fn _alternatives(choices) {
  let first = "\"" + choices[0] + "\""
  if len(choices) == 1 { first }
  else { first + (if len(choices) == 2 { " or " } else { ", " }) + _alternatives(choices[1:]) }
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

# ---- Products

# The dtype in which products that give `dtype` are formed.
fn _product_type(dtype) {
  if _is_float(dtype) { _working_type(dtype) } else if dtype == bool { i64 } else { dtype }
}

# Sums the last axis of `a` against the rows of `b`, for each element of `shape`. `places(at)` gives
# that element's leading indices in `a` and in `b`.
fn _contract(a, b, shape, places) {
  let rows = maximum(b.ndim - 2, 0)
  let depth = prim.same_size(a.shape[-1], b.shape[rows], "the last axis of ", a, " must match the ",
                             if b.ndim == 1 { "length" } else { "rows" }, " of ", b)
  let dtype = prim.result_type(a, b)
  let wide = _product_type(dtype)
  prim.tabulate(shape, |at| {
    let (in_a, in_b) = places(at)
    let left = |k| wide(prim.read(a, prim.join(in_a, [k])))
    let right = |k| wide(prim.read(b, prim.join(in_b, [k], if b.ndim > 1 { [at[-1]] } else { [] })))
    dtype(sum(left(k) * right(k) for k < depth))
  })
}

# The matrix product `a @ b`. A vector counts as a row on the left and a column on the right, and
# axes before the last two broadcast.
fn matmul(a, b) {
  let (a, b) = (_tensor(a), _tensor(b))
  if a.ndim == 0 or b.ndim == 0 {
    prim.fail("a matrix product cannot take a scalar\nto scale, write `*`")
  }
  let (batch_a, batch_b) = (a.shape[:maximum(a.ndim - 2, 0)], b.shape[:maximum(b.ndim - 2, 0)])
  let batch = prim.broadcast_shapes(batch_a, batch_b)
  let (rows, columns) = (a.shape[len(batch_a):-1], b.shape[len(batch_b) + 1:])
  _contract(a, b, prim.join(batch, rows, columns), |at| {
    let (outer, row) = (at[:len(batch)], at[len(batch):len(batch) + len(rows)])
    (prim.join(_unstretched(outer, batch_a), row), _unstretched(outer, batch_b))
  })
}

# The inner product of vectors, and the matrix product of matrices. In general, every vector along
# the last axis of `a` meets every column of `b`.
fn dot(a, b) {
  if _tensor(a).ndim == 0 or _tensor(b).ndim == 0 { return _operand(a) * _operand(b) }
  let (a, b) = (_tensor(a), _tensor(b))
  let (lead, rows) = (a.ndim - 1, maximum(b.ndim - 2, 0))
  let shape = prim.join(a.shape[:lead], b.shape[:rows], b.shape[rows + 1:])
  _contract(a, b, shape, |at| (at[:lead], at[lead:lead + rows]))
}

# The matrix of every element of `a` times every element of `b`.
fn outer(a, b) { flatten(a)[:, none] * flatten(b) }

fn _vector_norm(size, ord, axes) {
  if ord == 2 { sqrt(sum(size * size, axes, true)) }
  else if ord == 1 { sum(size, axes, true) }
  else if ord == 0 { sum(size != 0, axes, true, size.dtype) }
  else if ord == inf { maximum(_peak(size, axes, true), 0) }
  else if ord == -inf { min(size, axes, true) }
  else { _like(size, sum(size ** ord, axes, true) ** (1 / ord)) }
}

fn _matrix_norm(size, ord, axes) {
  prim.check(abs(ord) == 1 or abs(ord) == inf,
             "a matrix norm's `ord` must be \"fro\", 1, -1, inf or -inf, and not ", ord,
             "\nfor a norm of all the elements, write `norm(flatten(x), ord)`")
  let (summed, compared) = if abs(ord) == 1 { (axes[0], axes[1]) } else { (axes[1], axes[0]) }
  _vector_norm(sum(size, summed, true), ord * inf, compared)
}

# The square root of the sum of squares. With `ord`, that norm of a vector (one axis) or of a matrix
# (two axes), as in numpy.linalg.norm, except for those that need singular values.
fn norm(x, ord=none, axis=none, keepdims=false) {
  let wide = _widened(_tensor(x))
  let axes = prim.axes(axis, wide.ndim)
  if prim.kind(ord) == "str" { _require_choice(ord, "ord", ["fro"]) }
  let y = if ord == none or prim.kind(ord) == "str" { _vector_norm(wide, 2, axes) }
          else if len(axes) == 1 { _vector_norm(abs(wide), ord, axes) }
          else if len(axes) == 2 { _matrix_norm(abs(wide), ord, axes) }
          else { prim.fail("a norm with `ord` is over one axis or two, and not ", len(axes)) }
  _float_type(x)(if keepdims { y } else { squeeze(y, axes) })
}

# ---- Testing

# The default (rtol, atol) of a value's dtype. Literals are exact.
fn _tolerance(x) {
  if prim.kind(x) != "tensor" or not _is_float(x) { (0.0, 0.0) }
  else if x.dtype == f64 { (1e-7, 1e-7) }
  else if x.dtype == f32 { (1.3e-6, 1e-5) }
  else if x.dtype == f16 { (1e-3, 1e-5) }
  else { (1.6e-2, 1e-5) }
}

fn _assert_tensors_close(actual, expected, rtol, atol, equal_nan) {
  let exact = not _is_float(actual) and not _is_float(expected)
  let (a, e) = [cpu(_converted(x, if exact { none } else { f64 })) for x in (actual, expected)]
  if e.ndim > 0 { _require_shape(_tensor(actual), e.shape, "the actual value") }
  let (mine, theirs) = (_tolerance(actual), _tolerance(expected))
  let least = if exact { 0.0 } else { 1e-7 }
  let rtol = _default(rtol, maximum(maximum(mine[0], theirs[0]), least))
  let atol = _default(atol, maximum(maximum(mine[1], theirs[1]), least))
  let (got, wanted) = (flatten(a), flatten(broadcast_to(e, a.shape)))
  # Large integers that differ may be equal in f64.
  let error = maximum(abs(f64(got) - f64(wanted)), if exact { 1 } else { 0 })
  let near = (error < inf) & (error <= atol + rtol * abs(f64(wanted)))
  let wrong = ~((got == wanted) | near | (isnan(got) & isnan(wanted) & equal_nan))
  if any(wrong) {
    let worst = argmax(where(wrong, error, -1))
    prim.assert(false, "values are not close: ", sum(wrong), " of ", got.shape[0], " differ; at ",
                _unravelled(worst, a.shape), " there is ", got[worst], " instead of ",
                wanted[worst], "\nthe tolerances are rtol=", rtol, " and atol=", atol)
  }
}

# Fails unless abs(actual - expected) <= atol + rtol * abs(expected) throughout two tensors or
# trees. The tolerances default to those of torch.testing.assert_close for the coarser dtype.
fn assert_close(actual, expected, rtol=none, atol=none, equal_nan=false) {
  let is_leaf = |x| prim.kind(x) == "tensor" or prim.kind(x) == "number"
  if is_leaf(actual) or is_leaf(expected) {
    _assert_tensors_close(actual, expected, rtol, atol, equal_nan)
  } else {
    let parts = |x| if _is_sequence(x) { _list(x) } else { prim.leaves(x) }
    let (got, wanted) = (parts(actual), parts(expected))
    if len(got) != len(wanted) {
      prim.fail("assert_close is given trees of ", len(got), " and of ", len(wanted), " parts")
    }
    for (a, e) in zip(got, wanted) { assert_close(a, e, rtol, atol, equal_nan) }
  }
}

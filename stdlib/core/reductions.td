# Reductions and running sums. `axis` is one axis, a list of them, or `none` for all.

fn _count(x, axis) { _product([x.shape[a] for a in prim.axes(axis, x.ndim)]) }

# The largest element, or the dtype's lowest value if there is none.
fn _peak(x, axis, keepdims) { _extreme("unchecked_max", x, axis, keepdims) }

# The same, for a shift that cancels, and so needs no gradient.
fn _shift(x, axis, keepdims) { prim.reduce("unchecked_max", stop_gradient(x), axis, keepdims) }

# The sum. Bools and integers give i64, unless `dtype` names the type to convert to and to give.
fn sum(x, axis=none, keepdims=false, dtype=none) {
  _converted(prim.reduce("sum", _converted(x, dtype), axis, keepdims), dtype)
}

# The product, with the types of `sum`.
fn prod(x, axis=none, keepdims=false, dtype=none) {
  _converted(_multiplied(_converted(x, dtype), axis, keepdims), dtype)
}

# The average. That of nothing is NaN.
fn mean(x, axis=none, keepdims=false, dtype=none) {
  let x = _converted(x, dtype)
  let average = sum(_widened(x), axis, keepdims) / _count(x, axis)
  _default(dtype, _float_type(x))(average)
}

fn _squared_deviations(x, axis, keepdims) {
  let deviation = x - mean(x, axis, true)
  sum(deviation * deviation, axis, keepdims)
}

# The same down the columns of a matrix, which is read once. A band of rows is measured from the mean
# of its first four, so at most five bits can cancel; the spread of the bands' means is then added.
# The bands are as high as the compiler's, so a mean of `x` joins the same pass.
fn _squared_deviations_by_bands(x) {
  let (rows, height) = (len(x), 32 * maximum(minimum(len(x) // 384, 4), 1))
  let count = |band| minimum(rows - band * height, height)
  let (means, squares) = prim.tabulate([(rows + height - 1) // height, x.shape[1]], |(band, j)| {
    let early = |i| prim.read(x, [minimum(band * height + i, rows - 1), j])
    let ahead = |i| early(i) - early(0)
    let centre = early(0) + (ahead(1) + ahead(2) + ahead(3)) / 4
    let steps = (prim.read(x, [band * height + i, j]) - centre for i < count(band))
    let drift = sum(steps) / count(band)
    (centre - prim.read(x, [0, j]) + drift, sum(steps * steps) - count(band) * drift * drift)
  })
  let counts = (_like(x, count(band)) for band < len(means))[:, none]
  sum(squares + counts * (means - sum(counts * means, 0) / rows) ** 2, 0)
}

fn _variance(x, axis, keepdims, ddof) {
  let x = _widened(_tensor(x))
  let may_use_bands = x.ndim == 2 and prim.axes(axis, 2) == [0] and not prim.differentiating()
  # A small or narrow matrix is quicker in two passes. To ask that of open sizes as the
  # program runs would keep a mean out of the first.
  let may_exceed = |size, limit| not prim.is_fixed(size) or size > limit
  let is_large = may_exceed(_product(x.shape), 2 ** 16)
  let total = if may_use_bands and may_exceed(x.shape[1], 16) and is_large {
    let sums = _squared_deviations_by_bands(x)
    if keepdims { sums[none] } else { sums }
  } else {
    _squared_deviations(x, axis, keepdims)
  }
  total / maximum(_count(x, axis) - ddof, 0)
}

# The sum of squared deviations from the mean, divided by the count less `ddof`.
# That of nothing is NaN.
fn variance(x, axis=none, keepdims=false, ddof=0) {
  _float_type(x)(_variance(x, axis, keepdims, ddof))
}

# The standard deviation: the square root of `variance`.
fn std(x, axis=none, keepdims=false, ddof=0) {
  _float_type(x)(_root(sqrt, _variance(x, axis, keepdims, ddof)))
}

# The smallest element, or NaN if there is one. That of nothing is an error.
fn min(x, axis=none, keepdims=false) { _extreme("min", x, axis, keepdims) }

# The largest element, or NaN if there is one. That of nothing is an error.
fn max(x, axis=none, keepdims=false) { _extreme("max", x, axis, keepdims) }

# The position of the first NaN or smallest element, along one axis or in the flattened tensor.
fn argmin(x, axis=none, keepdims=false) { prim.reduce("argmin", x, axis, keepdims) }

# The position of the first NaN or largest element, along one axis or in the flattened tensor.
fn argmax(x, axis=none, keepdims=false) { prim.reduce("argmax", x, axis, keepdims) }

# Whether some element is true, or not zero.
fn any(x, axis=none, keepdims=false) { _peak(_truth(x), axis, keepdims) }

# Whether every element is true, or not zero.
fn all(x, axis=none, keepdims=false) { ~any(~_tensor(_truth(x)), axis, keepdims) }

# log(sum(exp(x))), without overflow.
# That of nothing is -inf.
fn logsumexp(x, axis=none, keepdims=false) {
  let wide = _widened(_tensor(x))
  let peak = _shift(wide, axis, true)
  let shift = where(isinf(peak), 0, peak)
  let y = log(sum(exp(wide - shift), axis, true)) + shift
  _float_type(x)(if keepdims { y } else { squeeze(y, prim.axes(axis, y.ndim)) })
}

fn _scan(how, x, axis, dtype) {
  let x = _converted(x, dtype)
  _converted(_running(how, if axis == none { flatten(x) } else { x }, _default(axis, 0)), dtype)
}

# The running sum along one axis, or of the flattened tensor, with the types of `sum`.
fn cumsum(x, axis=none, dtype=none) { _scan("cumsum", x, axis, dtype) }

# The running product along one axis, or of the flattened tensor, with the types of `sum`.
fn cumprod(x, axis=none, dtype=none) { _scan("cumprod", x, axis, dtype) }

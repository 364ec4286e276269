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

fn _variance(x, axis, keepdims, ddof) {
  let x = _widened(_tensor(x))
  let deviation = x - mean(x, axis, true)
  sum(deviation * deviation, axis, keepdims) / maximum(_count(x, axis) - ddof, 0)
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

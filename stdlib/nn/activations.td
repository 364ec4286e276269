# Activations and dropout.

# max(x, 0). NaN stays NaN.
fn relu(x) { _with_rule(|x| maximum(x, 0), |_, y, g| where(y <= 0, 0, g), x) }

# x * sigmoid(u(x)), given -u and the derivative of u.
fn _gated(x, negated_u, slope) {
  _with_rule(|x| x / (1 + exp(negated_u(x))), |x, _, g| {
    let gate = 1 / (1 + exp(negated_u(x)))
    g * gate * (1 + x * (1 - gate) * slope(x))
  }, x)
}

# `x` times the normal distribution function of `x`, or its approximation with `approximate="tanh"`.
fn gelu(x, approximate="none") {
  _require_choice(approximate, "approximate", ["none", "tanh"])
  let wide = _widened(x)
  let y = if approximate == "tanh" {
    # (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), which is cheaper and does not cancel.
    let factor = -2 * sqrt(2 / pi)
    let cubic = factor * 0.044715
    _gated(wide, |x| x * (factor + cubic * (x * x)), |x| -factor - 3 * cubic * (x * x))
  } else {
    0.5 * wide * (1 + erf(wide * sqrt(0.5)))
  }
  _narrowed(y, x)
}

# x * sigmoid(x).
fn silu(x) { _narrowed(_gated(_widened(x), |x| -x, |_| 1), x) }

fn _below_peak(x, axis) {
  let wide = _widened(x)
  wide - _shift(wide, axis, true)
}

# exp(x), scaled to sum to 1 along an axis. With `dtype`, `x` is converted first.
# A row of only -inf gives NaN.
fn softmax(x, axis=-1, dtype=none) {
  let x = _converted(x, dtype)
  let normalised = |x| {
    let e = exp(_below_peak(x, axis))
    e / sum(e, axis, true)
  }
  _narrowed(_with_rule(normalised, |_, y, g| y * (g - sum(g * y, axis, true)), _widened(x)), x)
}

# log(softmax(x)), without underflow.
fn log_softmax(x, axis=-1, dtype=none) {
  let x = _converted(x, dtype)
  let shifted = _below_peak(x, axis)
  _narrowed(shifted - log(sum(exp(shifted), axis, true)), x)
}

# While `training`, zeroes each element with probability `p`, and divides the rest by 1 - p.
fn dropout(x, p=0.5, training=true, generator=none) {
  let (x, p) = (_tensor(x), _probability(p))
  if not _is_float(x) { prim.fail("dropout needs floats, and not ", x) }
  if _is_exactly(training, false) or _is_exactly(p, 0) { return x }
  let kept = if training { 1 - p } else { 1.0 }
  let advances = training and p > 0 and p < 1
  let (source, scale) = (_source_for(x, none, generator), 1 / _working_type(x)(kept))
  let keeps = _coin_flips("dropout", source, x.shape, x.dtype, kept, advances)
  if x.dtype == scale.dtype or source[0] == cpu { return x * where(keeps, _like(x, scale), 0) }
  # On a GPU, PyTorch does not round the scale to a half float.
  let scale = where(_is_philox(source[1]), _widened(_like(x, scale)), scale)
  _narrowed(_widened(x) * where(keeps, scale, 0), x)
}

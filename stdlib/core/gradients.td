# The derivatives that the compiler does not work out by itself. It knows sums and maps; extremes,
# products and scans have rules here.

# `f(x)`, with a rule only where that can matter, so that other errors keep the user's words.
fn _with_rule(f, rule, x) {
  if prim.differentiating() and prim.kind(x) != "number" and _is_float(x) {
    custom_vjp(f, rule)(_tensor(x))
  } else {
    f(x)
  }
}

# The result of a reduction of `x`, shaped to broadcast against it.
fn _unreduced(y, x, axis, keepdims) { if keepdims { y } else { unsqueeze(y, prim.axes(axis, x.ndim)) } }

# Equal extremes share the gradient alike.
fn _extreme(how, x, axis, keepdims) {
  _with_rule(|x| prim.reduce(how, x, axis, keepdims), |x, y, g| {
    let hits = (x == _unreduced(y, x, axis, keepdims)) | isnan(x)
    where(hits, _widened(_unreduced(g, x, axis, keepdims)) / sum(hits, axis, true), 0)
  }, x)
}

# The product of what comes before each element.
fn _products_before(x, axis) {
  cumprod(prim.tabulate(x.shape, |at|
    if at[axis] > 0 { prim.read(x, _replaced(at, axis, at[axis] - 1)) } else { _like(x, 1) }), axis)
}

# The product of all the others. Nothing is divided, so zeros are no special case.
fn _products_of_others(x, axes) {
  if len(axes) == 0 { return 1 }
  let axis = axes[0]
  let along = _products_before(x, axis) * flip(_products_before(flip(x, axis), axis), axis)
  along * _products_of_others(prod(x, axis, true), axes[1:])
}

fn _multiplied(x, axis, keepdims) {
  _with_rule(|x| prim.reduce("prod", x, axis, keepdims), |x, _, g| {
    let others = _products_of_others(_widened(x), prim.axes(axis, x.ndim))
    broadcast_to(_unreduced(g, x, axis, keepdims) * others, x.shape)
  }, x)
}

# For each place of two vectors, g[i] + x[i + 1] * (g[i + 1] + x[i + 2] * (...)).
fn _carried_back(x, g) {
  var sums = g
  for i in range(len(g) - 2, -1, -1) { sums[i] += x[i + 1] * sums[i + 1] }
  sums
}

fn _running(how, x, axis) {
  _with_rule(|x| prim.scan(how, x, axis), |x, _, g| {
    let (x, g, axis) = (_widened(x), _widened(g), prim.axis(axis, x.ndim))
    if how == "cumsum" { return flip(cumsum(flip(g, axis), axis), axis) }
    let order = prim.join(_axes_where(x.ndim, |a| a != axis), [axis])
    let (rows, slopes) = (transpose(x, order), transpose(g, order))
    let sums = prim.tabulate(rows.shape[:-1], |at|
      _carried_back(prim.read(rows, at), prim.read(slopes, at)))
    _products_before(x, axis) * transpose(sums, [_position(order, a) for a in range(x.ndim)])
  }, x)
}

# `root(total)` for a total of powers. At 0 its gradient is 0, as that of a norm is in PyTorch.
fn _root(root, total) {
  if not prim.differentiating() { return root(total) }
  where(total == 0, root(stop_gradient(total)), root(where(total == 0, 1, total)))
}

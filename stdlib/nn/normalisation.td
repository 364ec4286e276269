# Normalisation. Each gives the dtype of `x`.

# A vector with one value for each place along an axis of `x`, shaped to broadcast against it.
fn _per_place(vector, name, x, axis) {
  let axis = prim.axis(axis, x.ndim)
  let values = _converted(vector, x.dtype)
  _require_shape(_tensor(vector), [x.shape[axis]], "`" + name + "`")
  if axis == x.ndim - 1 { values } else { unsqueeze(values, [a for a in range(1, x.ndim - axis)]) }
}

fn _scaled_and_shifted(x, weight, bias, axis) {
  let scaled = if weight == none { x } else { x * _per_place(weight, "weight", x, axis) }
  if bias == none { scaled } else { scaled + _per_place(bias, "bias", x, axis) }
}

fn _over_rms(x, eps) { x * rsqrt(mean(x * x, -1, true) + eps) }

# Gives the last axis mean 0 and variance 1, then scales and shifts it.
fn layer_norm(x, weight=none, bias=none, eps=1e-5) {
  let wide = _widened(_ranked(x, "layer_norm", 1, none))
  _narrowed(_scaled_and_shifted(_over_rms(wide - mean(wide, -1, true), eps), weight, bias, -1), x)
}

# Divides the last axis by its root mean square, then scales it.
fn rms_norm(x, weight=none, eps=1e-6) {
  let wide = _widened(_ranked(x, "rms_norm", 1, none))
  _narrowed(_scaled_and_shifted(_over_rms(wide, eps), weight, none, -1), x)
}

# The batch's mean and variance for each channel, and the layer with them in its running statistics.
fn _batch_statistics(x, layer, momentum) {
  let axes = _axes_where(x.ndim, |a| a != 1)
  let count = _count(x, axes)
  prim.check(count > 1, "batch_norm cannot train on fewer than 2 values a channel, and has ", count)
  _require_shape(layer.running_mean, [x.shape[1]], "`running_mean`")
  let (centre, spread) = (mean(x, axes), variance(x, axes))
  let blend = |old, new| _like(old, (1 - momentum) * _widened(old) + momentum * new)
  var updated = layer
  updated.running_mean = blend(layer.running_mean, centre)
  updated.running_var = blend(layer.running_var, spread * (count / (count - 1)))
  updated.num_batches_tracked += 1
  (centre, spread, updated)
}

# Normalises each channel (axis 1) by a BatchNorm's running statistics, or by the batch's own when
# `training`. Gives `(y, updated layer)`.
fn batch_norm(x, layer, training=false, momentum=0.1, eps=1e-5) {
  if prim.kind(layer) != "struct" {
    prim.fail("batch_norm takes a layer, and not ", layer, "\nbuild one with `nn.BatchNorm(...)`")
  }
  let wide = _widened(_ranked(x, "batch_norm", 2, none))
  let (centre, spread, updated) =
    if training { _batch_statistics(wide, layer, momentum) }
    else { (_like(wide, layer.running_mean), _like(wide, layer.running_var), layer) }
  let centred = wide - _per_place(centre, "running_mean", wide, 1)
  let y = centred * _per_place(rsqrt(spread + eps), "running_var", wide, 1)
  (_narrowed(_scaled_and_shifted(y, layer.weight, layer.bias, 1), x), updated)
}

# Neural-network functions, with the arguments of torch.nn.functional, and the layers' structs, with
# PyTorch's field names. Half floats are widened on the way in and rounded once on the way out.

# A dense layer from `I` features to `O`.
struct Linear[I, O] { weight: f32[O, I], bias: f32[O] }

# A convolution from `I` channels to `O`, with an `H` by `W` kernel.
struct Conv2d[I, O, H, W] { weight: f32[O, I, H, W], bias: f32[O] }

# The scale and shift of a layer norm over `C` features.
struct LayerNorm[C] { weight: f32[C], bias: f32[C] }

# The scale, shift and running statistics of a batch norm over `C` channels.
struct BatchNorm[C] {
  weight: f32[C],
  bias: f32[C],
  buffer running_mean: f32[C],
  buffer running_var: f32[C],
  buffer num_batches_tracked: i64,
}

# A table of `N` vectors of size `C`.
struct Embedding[N, C] { weight: f32[N, C] }

# ---- New layers, with the weights that PyTorch's constructors draw from the same generator

# A weight of this shape, and its bias. The bound is worked out as PyTorch does, to round alike.
fn _initial_weights(shape, device, generator) {
  let inputs = _product(shape[1:])
  let gain = sqrt(2 / (1 + sqrt(5) ** 2))
  let (bound, bias_bound) = if inputs > 0 { (sqrt(3) * (gain / sqrt(inputs)), 1 / sqrt(inputs)) }
                            else { (0.0, 0.0) }
  let weight = uniform(-bound, bound, shape, f32, device, generator)
  (weight, uniform(-bias_bound, bias_bound, shape[:1], f32, weight.device, generator))
}

# A dense layer.
fn init_linear(in_features, out_features, device=none, generator=none) {
  let (weight, bias) = _initial_weights(prim.shape([out_features, in_features]), device, generator)
  Linear(weight, bias)
}

# A convolution. `kernel_size` is one number or a pair.
fn init_conv2d(in_channels, out_channels, kernel_size, groups=1, device=none, generator=none) {
  let groups = _integers_each(groups, 1, "groups", 1)[0]
  prim.check(in_channels % groups == 0 and out_channels % groups == 0,
             in_channels, " and ", out_channels, " channels do not split into ", groups, " groups")
  let kernel = _integers_each(kernel_size, 2, "kernel_size", 1)
  let shape = prim.shape(prim.join([out_channels, in_channels // groups], kernel))
  let (weight, bias) = _initial_weights(shape, device, generator)
  Conv2d(weight, bias)
}

# A layer norm that neither scales nor shifts.
fn init_layer_norm(num_features, device=none) {
  LayerNorm(ones([num_features], f32, device), zeros([num_features], f32, device))
}

# A batch norm that has seen no batch.
fn init_batch_norm(num_features, device=none) {
  let (one, zero) = init_layer_norm(num_features, device)
  BatchNorm(one, zero, zero, one, zeros([], i64, device))
}

# A table of standard normal numbers, but for zeros in the row `padding_idx`.
fn init_embedding(num_embeddings, embedding_dim, padding_idx=none, device=none, generator=none) {
  var weight = randn([num_embeddings, embedding_dim], f32, device, generator)
  if padding_idx != none { weight[_padding_row(padding_idx, num_embeddings)] = 0 }
  Embedding(weight)
}

# ---- Activations

# max(x, 0). NaN stays NaN.
fn relu(x) { maximum(x, 0) }

# `x` times the normal distribution function of `x`, or its approximation with `approximate="tanh"`.
fn gelu(x, approximate="none") {
  _require_choice(approximate, "approximate", ["none", "tanh"])
  let wide = _widened(x)
  let y = if approximate == "tanh" {
    # (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), which is cheaper and does not cancel.
    let factor = -2 * sqrt(2 / pi)
    wide / (1 + exp(wide * (factor + factor * 0.044715 * (wide * wide))))
  } else {
    0.5 * wide * (1 + erf(wide * sqrt(0.5)))
  }
  _narrowed(y, x)
}

# x * sigmoid(x).
fn silu(x) {
  let wide = _widened(x)
  _narrowed(wide / (1 + exp(-wide)), x)
}

fn _below_peak(x, axis) {
  let wide = _widened(x)
  wide - _peak(wide, axis, true)
}

# exp(x), scaled to sum to 1 along an axis. With `dtype`, `x` is converted first.
fn softmax(x, axis=-1, dtype=none) {
  let x = _converted(x, dtype)
  let e = exp(_below_peak(x, axis))
  _narrowed(e / sum(e, axis, true), x)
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

# ---- Normalisation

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
  let (centre, spread, updated) = if training { _batch_statistics(wide, layer, momentum) }
    else { (_like(wide, layer.running_mean), _like(wide, layer.running_var), layer) }
  let centred = wide - _per_place(centre, "running_mean", wide, 1)
  let y = centred * _per_place(rsqrt(spread + eps), "running_var", wide, 1)
  (_narrowed(_scaled_and_shifted(y, layer.weight, layer.bias, 1), x), updated)
}

# ---- Dense layers and look-ups

fn _layer_type(x, weight, bias) { prim.result_type(x, weight, _default(bias, weight)) }

# x @ weight.T + bias, for a weight of shape [outputs, inputs].
fn linear(x, weight, bias=none) {
  if prim.kind(weight) == "struct" {
    prim.fail("linear takes tensors, and not a layer\nwrite `linear(x, layer.weight, layer.bias)`")
  }
  let (x, weight) = (_ranked(x, "linear", 1, none), _ranked(weight, "linear's weight", 2, 2))
  let inputs = prim.same_size(x.shape[-1], weight.shape[1], "the last axes of ", x, " and ", weight,
                              " must match\nlinear's weight has the shape [outputs, inputs]")
  let dtype = _layer_type(x, weight, bias)
  let wide = _product_type(dtype)
  let y = prim.tabulate(_replaced(x.shape, x.ndim - 1, weight.shape[0]), |at| {
    let feature = |k| wide(prim.read(x, _replaced(at, x.ndim - 1, k)))
    sum(feature(k) * wide(prim.read(weight, [at[-1], k])) for k < inputs)
  })
  dtype(_scaled_and_shifted(y, none, bias, -1))
}

fn _integers(x, user) {
  let x = _tensor(x)
  if not _is_integer(x) { prim.fail(user, " needs integers, and not ", x) }
  x
}

# The rows of `weight` that the integers in `ids` name. As in PyTorch, the row `padding_idx` is
# read like any other.
fn embedding(ids, weight, padding_idx=none) {
  let (ids, weight) = (_integers(ids, "embedding"), _ranked(weight, "embedding's weight", 2, 2))
  if padding_idx != none { _padding_row(padding_idx, len(weight)) }
  weight[ids]
}

fn _padding_row(padding_idx, rows) {
  let row = _integer(padding_idx, "padding_idx")
  prim.check(row >= -rows and row < rows, "`padding_idx` is ", row, ", but there are ", rows, " rows")
  if row < 0 { row + rows } else { row }
}

# Adds a last axis that is 1 at each integer's own position, as i64. By default its size is
# max(ids) + 1.
fn one_hot(ids, num_classes=-1) {
  let (ids, given) = (i64(_integers(ids, "one_hot")), _integer(num_classes, "num_classes"))
  let count = if _is_exactly(given, -1) { max(ids) + 1 } else { given }
  prim.tabulate(ids.shape, |at| {
    let id = prim.read(ids, at)
    prim.check(id >= 0 and id < count, "one_hot is given the class ", id, ", but there are ", count)
    (i64(id == class) for class < count)
  })
}

# ---- Windows: convolution and pooling
#
# How a window slides along one axis is a tuple: (size, kernel, stride, dilation, before, after),
# of which the last two are the padding.

fn _integers_each(value, count, name, least) {
  let values = [_integer(item, name) for item in _each(value, count, name)]
  for item in values {
    prim.check(item >= least, "`", name, "` must be at least ", least, ", but is ", item)
  }
  values
}

fn _slides(sizes, kernel, stride, padding, dilation) {
  let rank = len(sizes)
  let kernel = _integers_each(kernel, rank, "kernel_size", 1)
  let stride = _integers_each(stride, rank, "stride", 1)
  let dilation = _integers_each(dilation, rank, "dilation", 1)
  let total = if prim.kind(padding) == "str" {
    _require_choice(padding, "padding", ["same", "valid"])
    prim.check(padding == "valid" or _product(stride) == 1, "padding=\"same\" needs a stride of 1")
    [if padding == "same" { dilation[a] * (kernel[a] - 1) } else { 0 } for a in range(rank)]
  } else {
    [2 * side for side in _integers_each(padding, rank, "padding", 0)]
  }
  [(sizes[a], kernel[a], stride[a], dilation[a], total[a] // 2, total[a] - total[a] // 2)
   for a in range(rank)]
}

# How many windows there are. With `ceil_mode` the last may hang over the end, provided that it
# starts inside the input or the padding before it.
fn _window_count(slide, ceil_mode) {
  let (size, kernel, stride, dilation, before, after) = slide
  let (padded, span) = (before + size + after, dilation * (kernel - 1) + 1)
  let last_start = if ceil_mode { minimum(padded - span + stride, before + size) - 1 }
                   else { padded - span }
  prim.check(last_start >= 0, "a window that spans ", span, " does not fit in a size of ", size,
             ", padded to ", padded)
  last_start // stride + 1
}

# The place in the input of the element `offset` of the window `position`.
fn _window_place(slides, position, offset) {
  let place = |(_, _, stride, dilation, before, _), i, k| i * stride + k * dilation - before
  [place(slides[a], position[a], offset[a]) for a in range(len(slides))]
}

# Whether a place is in the input. This is the constant `true` where no window can leave it.
fn _is_inside(slides, place, ceil_mode) {
  if len(slides) == 0 { return true }
  let (size, _, _, _, before, after) = slides[0]
  let rest = _is_inside(slides[1:], place[1:], ceil_mode)
  if _is_exactly(before + after, 0) and _is_exactly(ceil_mode, false) { return rest }
  let inside = (place[0] >= 0) & (place[0] < size)
  if _is_exactly(rest, true) { inside } else { inside & rest }
}

fn _convolution(user, rank, x, weight, bias, stride, padding, dilation, groups) {
  let x = _ranked(x, user, rank + 1, rank + 2)
  let weight = _ranked(weight, user + "'s weight", rank + 2, rank + 2)
  let (axis, groups) = (x.ndim - rank - 1, _integers_each(groups, 1, "groups", 1)[0])
  let (batch, filters, depth) = (x.shape[:axis], weight.shape[0], weight.shape[1])
  prim.same_size(x.shape[axis], depth * groups, "the channels of ", x, " do not match ", weight,
                 "\na weight has the shape [outputs, inputs / groups, kernel...]")
  prim.check(filters % groups == 0,
             filters, " output channels do not split into ", groups, " groups")
  let slides = _slides(x.shape[axis + 1:], weight.shape[2:], stride, padding, dilation)
  let counts = [_window_count(slide, false) for slide in slides]
  let dtype = _layer_type(x, weight, bias)
  let wide = _product_type(dtype)

  # Padding first leaves plain windows, which a contraction reads where they lie.
  let sides = prim.join([(0, 0) for _ in range(axis + 1)], [(s[4], s[5]) for s in slides])
  let padded = wide(pad(x, sides))
  let element = |item, group, filter, position| sum(prim.tabulate(weight.shape[1:], |k| {
    let place = _window_place(slides, position, k[1:])
    let shifted = [place[a] + slides[a][4] for a in range(rank)]
    let input = prim.read(padded, prim.join(item, [group * depth + k[0]], shifted))
    input * wide(prim.read(weight, prim.join([filter], k)))
  }))
  let shape = prim.join(batch, [filters], counts)
  let y = if _is_exactly(groups, 1) {
    prim.tabulate(shape, |at| element(at[:axis], 0, at[axis], at[axis + 1:]))
  } else {
    # An axis for the groups keeps every subscript free of division.
    let share = filters // groups
    reshape(prim.tabulate(prim.join(batch, [groups, share], counts), |at|
      element(at[:axis], at[axis], at[axis] * share + at[axis + 1], at[axis + 2:])), shape)
  }
  dtype(_scaled_and_shifted(y, none, bias, axis))
}

# Cross-correlates x[B, C, L] or x[C, L] with weight[F, C / groups, K]. `padding` may also be "same"
# or "valid".
fn conv1d(x, weight, bias=none, stride=1, padding=0, dilation=1, groups=1) {
  _convolution("conv1d", 1, x, weight, bias, stride, padding, dilation, groups)
}

# Cross-correlates x[B, C, H, W] or x[C, H, W] with weight[F, C / groups, KH, KW]. `stride`,
# `padding` and `dilation` are one number or a pair; `padding` may also be "same" or "valid".
fn conv2d(x, weight, bias=none, stride=1, padding=0, dilation=1, groups=1) {
  _convolution("conv2d", 2, x, weight, bias, stride, padding, dilation, groups)
}

# Gives `f(window, slides, position)` for each window of the last two axes, where
# `window(g, outside)` is the matrix of `g(element, place)`.
fn _pool(x, kernel_size, stride, padding, dilation, ceil_mode, f) {
  if prim.kind(padding) == "str" { prim.fail("a pool's `padding` must be one integer or a pair") }
  let slides = _slides(x.shape[-2:], kernel_size, _default(stride, kernel_size), padding, dilation)
  for (_, kernel, _, _, before, _) in slides {
    prim.check(2 * before <= kernel,
               "a padding of ", before, " is more than half of a kernel of ", kernel)
  }
  let counts = [_window_count(slide, ceil_mode) for slide in slides]
  prim.tabulate(prim.join(x.shape[:-2], counts), |at| {
    let window = |g, outside| prim.tabulate([slide[1] for slide in slides], |offset| {
      let place = _window_place(slides, at[-2:], offset)
      if _is_inside(slides, place, ceil_mode) { g(prim.read(x, prim.join(at[:-2], place)), place) }
      else { outside }
    })
    f(window, slides, at[-2:])
  })
}

# The largest element of each window of x[B, C, H, W] or x[C, H, W]. `stride` defaults to the
# kernel's size. `return_indices` gives `(values, positions)`, a position being `row * W + column`.
fn max_pool2d(x, kernel_size, stride=none, padding=0, dilation=1, ceil_mode=false,
              return_indices=false) {
  let x = _ranked(x, "max_pool2d", 3, 4)
  let (width, nowhere) = (x.shape[-1], x.shape[-2] * x.shape[-1])
  let lowest = _like(x, if x.dtype == bool { 0 } else { -inf })
  _pool(x, kernel_size, stride, padding, dilation, ceil_mode, |window, _, _| {
    let peak = _peak(window(|element, _| element, lowest), none, false)
    let position = |element, (i, j)|
      where((element == peak) | isnan(element), i * width + j, nowhere)
    if return_indices { (peak, min(window(position, nowhere))) } else { peak }
  })
}

# How many places of a window lie in the input, or in the input and its padding.
fn _covered(slide, position, with_padding) {
  let (size, kernel, stride, _, before, after) = slide
  let start = position * stride - before
  if with_padding { minimum(kernel, size + after - start) }
  else { minimum(start + kernel, size) - maximum(start, 0) }
}

# The mean of each window of x[B, C, H, W] or x[C, H, W]. `stride` defaults to the kernel's size.
# The padding counts as zeros, unless `count_include_pad` is false.
fn avg_pool2d(x, kernel_size, stride=none, padding=0, ceil_mode=false, count_include_pad=true,
              divisor_override=none) {
  let wide = _widened(_ranked(x, "avg_pool2d", 3, 4))
  prim.check(_default(divisor_override, 1) != 0, "`divisor_override` cannot be 0")
  _narrowed(_pool(wide, kernel_size, stride, padding, 1, ceil_mode, |window, slides, position| {
    let covered = |a| if count_include_pad and not ceil_mode { slides[a][1] }
                      else { _covered(slides[a], position[a], count_include_pad) }
    let divisor = _default(divisor_override, covered(0) * covered(1))
    sum(window(|element, _| element, _like(wide, 0))) / divisor
  }), x)
}

# ---- Attention

# Queries are taken at most this many at a time, so that their scores stay in the cache.
const _QUERY_BLOCK = 96

# softmax(scores) @ values, except that a row with only -inf gives zeros, and not NaN.
fn _weighted_by_softmax(scores, values) {
  let peak = _peak(scores, -1, true)
  let weights = exp(scores - where(peak == -inf, 0, peak))
  let total = sum(weights, -1, true)
  (weights @ values) / where(total == 0, 1, total)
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
    let higher = maximum(peak, _peak(scores, -1, false))
    let shift = where(higher == -inf, 0, higher)
    let (weights, shrink) = (exp(scores - shift[:, none]), exp(peak - shift))
    total = total * shrink + sum(weights, -1)
    weighted = weighted * shrink[:, none] + weights @ values_at(step)
    peak = higher
  }
  weighted / where(total == 0, 1, total)[:, none]
}

# Attention for the `rows` queries from `first` on, in the batch item `item`. Rows past the last
# query repeat it. When `causal`, keys that none of them sees are left out of both products.
fn _attend_block(q, k, v, mask, causal, scale, item, first, rows) {
  let (queries, keys) = (q.shape[-2], k.shape[-2])
  let query = |r| minimum(first + r, queries - 1)
  let row = |x, i| _like(scale, prim.read(x, prim.join(_unstretched(item, x.shape[:-2]), [i])))
  let last_key = first + keys - queries # Of the first query.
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

# softmax(q @ k.T * scale) @ v; by default `scale` is 1 / sqrt(q.shape[-1]). A bool mask keeps
# where it is true, a float mask is added, and `causal` aligns the last query with the last key.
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

  let most = if q.device == cpu { _QUERY_BLOCK } else { _GPU_QUERY_BLOCK }
  let blocks = (queries + most - 1) // most
  let rows = if q.device == cpu { (queries + maximum(blocks, 1) - 1) // maximum(blocks, 1) }
             else { minimum(queries, most) }
  let tiles = prim.tabulate(prim.join(batch, [blocks]), |at|
    dtype(_attend_block(q, k, v, mask, causal, scale, at[:-1], at[-1] * rows, rows)))
  _section(flatten(tiles, -3, -2), len(batch), 0, queries)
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

# ---- Losses

fn _reduced(losses, reduction, divisor) {
  _require_choice(reduction, "reduction", ["mean", "sum", "none"])
  if reduction == "none" { losses }
  else if reduction == "sum" { sum(losses) }
  else { sum(losses) / divisor }
}

# The losses against class numbers, and the total weight of those that count.
fn _class_losses(surprise, axis, target, weight, ignore_index, smoothing) {
  let classes = surprise.shape[axis]
  let samples = prim.join(surprise.shape[:axis], surprise.shape[axis + 1:])
  _require_shape(target, samples, "a target of class numbers")
  let (losses, weights) = prim.tabulate(target.shape, |at| {
    let label = i64(prim.read(target, at))
    let of_class = |class| prim.join(at[:axis], [class], at[axis:])
    if label == ignore_index { (_like(surprise, 0), _like(surprise, 0)) } else {
      prim.check(label >= 0 and label < classes,
                 "the target holds the class ", label, ", but there are ", classes)
      let own = prim.checked_read(surprise, of_class(label))
      let loss = if smoothing == 0 { own } else {
        let average = mean(prim.read(surprise, of_class(class)) for class < classes)
        (1 - smoothing) * own + smoothing * average
      }
      (loss, _like(surprise, if weight == none { 1 } else { _tensor(weight)[label] }))
    }
  })
  (losses, sum(weights))
}

# The loss of logits x[C], x[B, C] or x[B, C, ...] against integer class numbers, or against
# probabilities of the same shape. `reduction` is "mean", "sum" or "none".
fn cross_entropy(x, target, weight=none, ignore_index=-100, reduction="mean", label_smoothing=0.0) {
  let (wide, target) = (_widened(_ranked(x, "cross_entropy", 1, none)), _tensor(target))
  prim.check(label_smoothing >= 0 and label_smoothing <= 1,
             "`label_smoothing` must be from 0 to 1, but is ", label_smoothing)
  let axis = minimum(wide.ndim - 1, 1)
  let surprise = _scaled_and_shifted(-log_softmax(wide, axis), weight, none, axis)
  let (losses, divisor) = if _is_float(target) {
    _require_shape(target, wide.shape, "a target of probabilities")
    let smoothed = (1 - label_smoothing) * _like(wide, target) + label_smoothing / wide.shape[axis]
    let losses = sum(smoothed * surprise, axis)
    (losses, _product(losses.shape))
  } else {
    _class_losses(surprise, axis, target, weight, ignore_index, label_smoothing)
  }
  _narrowed(_reduced(losses, reduction, divisor), x)
}

# The squared difference of `x` and `target`. `reduction` is "mean", "sum" or "none".
fn mse_loss(x, target, reduction="mean") {
  let dtype = _float_type(prim.result_type(x, target))
  let difference = _converted(x, _working_type(dtype)) - _converted(target, _working_type(dtype))
  dtype(_reduced(difference * difference, reduction, _product(difference.shape)))
}

# Windows: convolution and pooling.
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
  let element = |item, group, filter, position| prim.total(prim.tabulate(weight.shape[1:], |k| {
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

# Gives `f(window, slides, at)` for each window of the last two axes, where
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
    f(window, slides, at)
  })
}

# The largest element of each window of x[B, C, H, W] or x[C, H, W]. `stride` defaults to the
# kernel's size. `return_indices` gives `(values, positions)`, a position being `row * W + column`.
fn max_pool2d(x, kernel_size, stride=none, padding=0, dilation=1, ceil_mode=false,
              return_indices=false) {
  let x = _ranked(x, "max_pool2d", 3, 4)
  let (width, nowhere) = (x.shape[-1], x.shape[-2] * x.shape[-1])
  let lowest = _like(x, if x.dtype == bool { 0 } else { -inf })
  let pool = |x, f| _pool(x, kernel_size, stride, padding, dilation, ceil_mode, f)
  let (peaks, positions) = pool(stop_gradient(x), |window, _, _| {
    let peak = _peak(window(|element, _| element, lowest), none, false)
    let position = |element, (i, j)|
      where((element == peak) | isnan(element), i * width + j, nowhere)
    (peak, min(window(position, nowhere)))
  })
  # The gradient goes to the first of equal elements.
  let chosen = |x| pool(x, |window, _, at| sum(window(|element, (i, j)|
    where(i * width + j == prim.read(positions, at), element, 0), _like(x, 0))))
  let values = _with_rule(|_| peaks, |x, _, g| vjp(chosen, x, g)[1], x)
  if return_indices { (values, positions) } else { values }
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
  _narrowed(_pool(wide, kernel_size, stride, padding, 1, ceil_mode, |window, slides, at| {
    let covered = |a| if count_include_pad and not ceil_mode { slides[a][1] }
                      else { _covered(slides[a], at[-2:][a], count_include_pad) }
    let divisor = _default(divisor_override, covered(0) * covered(1))
    sum(window(|element, _| element, _like(wide, 0))) / divisor
  }), x)
}

# Random draws. Each checks its arguments first, so that a refused one leaves its generator alone.
#
# A draw from one of PyTorch's generators is one call that fills a tensor. A draw from a philox
# generator is one call that takes the next stream, and then a pure map over positions, which fuses.

# Where a draw goes, and its generator.
fn _source(device, generator, pinned) {
  let device = prim.device(if pinned { _default(device, cpu) } else { device }, generator)
  if generator == none { return (device, prim.default_generator(device)) }
  (device, _given_generator(generator))
}

fn _is_philox(generator) {
  let known = prim.known_philox(generator)
  if known == none { _ask("is_philox", bool, generator) } else { known }
}

fn _flat_position(at, shape) {
  if len(at) == 0 { 0 } else { _flat_position(at[:-1], shape[:-1]) * shape[-1] + at[-1] }
}

# The function from a position to its word in the next stream, which is taken only if `wanted`.
fn _next_stream(generator, wanted) {
  let (key, stream) = prim.call("next_stream", cpu, [(u64, []), (u64, [])], generator, wanted)
  |position| prim.philox(key, stream, position)
}

# The runtime's distribution `name`, with two parameters. On a GPU, bools depend on the dtype that
# they are `meant_for`.
fn _filled(name, source, shape, dtype, first, second, meant_for=none) {
  let (device, generator) = source
  let (x,) = prim.call(name, device, [(dtype, if len(shape) == 0 { [1] } else { shape })],
                       generator, _product(shape), _default(meant_for, dtype), first, second)
  if len(shape) == 0 { x[0] } else { x }
}

# One draw. `filled(shape)` makes it for PyTorch's generators, and `element(word, position)` for
# philox. Where only the run can tell which it is, each element chooses, so that philox still fuses.
fn _draw(source, shape, advances, filled, element) {
  let (device, generator) = source
  let is_philox = _is_philox(generator)
  if _is_exactly(is_philox, false) { return filled(shape) }
  let count = _product(shape)
  let stored = if prim.is_constant(is_philox) { none } else { filled([where(is_philox, 0, count)]) }
  let word = _next_stream(generator, is_philox & advances & (count > 0))
  prim.on(prim.tabulate(shape, |at| {
    let i = _flat_position(at, shape)
    if is_philox { element(word, i) } else { prim.read(stored, [i]) }
  }), device)
}

fn _drawn_type(dtype, fallback) { _converted(0, _default(dtype, fallback)).dtype }

fn _drawn_float(dtype, user) {
  let dtype = _drawn_type(dtype, f32)
  if not _is_float(dtype) { prim.fail(user, " draws floats, and not ", dtype) }
  dtype
}

# A distribution's parameter, in 64 bits.
fn _parameter(x, name) {
  if not _is_scalar(x) { prim.fail("`", name, "` must be a number, and not ", x) }
  _in_f64(x)
}

fn _probability(p) {
  let wide = _parameter(p, "p")
  prim.check(wide >= 0 and wide <= 1, "a probability must be from 0 to 1, but this is ", p)
  wide
}

fn _uniform(source, shape, dtype, low, high) {
  _draw(source, prim.shape(shape), true,
        |shape| _filled("uniform", source, shape, dtype, f64(low), f64(high)),
        |word, i| _philox_uniform(word, i, dtype, low, high))
}

# `rand`, but by the runtime's distribution `name`, which on a GPU has an order of its own.
fn _units(name, source, shape, dtype, parameter) {
  _draw(source, shape, true,
        |shape| _filled(name, source, shape, dtype, parameter, 0),
        |word, i| dtype(_philox_unit(word, i, dtype)))
}

# Numbers spread evenly from 0 up to but not including 1.
fn rand(shape, dtype=f32, device=none, generator=none, pin_memory=false) {
  let (source, dtype) = (_source(device, generator, pin_memory), _drawn_float(dtype, "rand"))
  _placed(_uniform(source, shape, dtype, dtype(0), dtype(1)), none, pin_memory)
}

# Numbers spread evenly from `low` to `high`.
fn uniform(low, high, shape, dtype=f32, device=none, generator=none, pin_memory=false) {
  let dtype = _drawn_float(dtype, "uniform")
  let (least, most) = (_parameter(low, "low"), _parameter(high, "high"))
  prim.check(least <= most, "uniform needs `low` <= `high`, but they are ", low, " and ", high)
  let (least, most) = (dtype(least), dtype(most))
  prim.check(dtype(_widened(most) - _widened(least)) < inf,
             "the range from ", low, " to ", high, " does not fit in ", dtype)
  let source = _source(device, generator, pin_memory)
  _placed(_uniform(source, shape, dtype, least, most), none, pin_memory)
}

fn _normal(source, shape, dtype, mean, std) {
  _draw(source, prim.shape(shape), true,
        |shape| _filled("normal", source, shape, dtype, mean, std),
        |word, i| _philox_normal(word, i, dtype, mean, std))
}

# Normal numbers with mean 0 and standard deviation 1.
fn randn(shape, dtype=f32, device=none, generator=none, pin_memory=false) {
  let source = _source(device, generator, pin_memory)
  _placed(_normal(source, shape, _drawn_float(dtype, "randn"), 0.0, 1.0), none, pin_memory)
}

fn _scaled_normal(source, shape, dtype, mean, std) {
  let (mean, std) = (broadcast_to(mean, shape), broadcast_to(std, shape))
  prim.check(all(std >= 0), "`std` cannot be negative or NaN")
  let z = _normal(source, shape, dtype, 0.0, 1.0)
  prim.tabulate(shape, |at| {
    let product = _times(_widened(prim.read(z, at)), _widened(prim.read(std, at)))
    dtype(_widened(dtype(product)) + _widened(prim.read(mean, at)))
  })
}

# Normal numbers. `mean` and `std` may be tensors, whose shape and dtype are then the defaults.
fn normal(mean, std, shape=none, dtype=none, device=none, generator=none, pin_memory=false) {
  let source = _source(device, generator, pin_memory)
  let x = if _is_scalar(mean) and _is_scalar(std) {
    prim.check(std >= 0, "`std` cannot be negative or NaN, but is ", std)
    _normal(source, _default(shape, []), _drawn_float(dtype, "normal"), _in_f64(mean), _in_f64(std))
  } else {
    let dtype = _drawn_float(_default(dtype, _float_type(prim.result_type(mean, std))), "normal")
    let (mean, std) = (_converted(mean, dtype), _converted(std, dtype))
    let shape = if shape == none { prim.broadcast_shapes(mean.shape, std.shape) } else { shape }
    _scaled_normal(source, prim.shape(shape), dtype, mean, std)
  }
  _placed(x, none, pin_memory)
}

fn _exponential(source, shape, dtype, rate) {
  _draw(source, prim.shape(shape), true,
        |shape| _filled("exponential", source, shape, dtype, rate, 0),
        |word, i| _philox_exponential(word, i, dtype, rate))
}

# Waiting times with mean 1 / rate.
fn exponential(rate, shape, dtype=f32, device=none, generator=none, pin_memory=false) {
  let (source, wide) = (_source(device, generator, pin_memory), _parameter(rate, "rate"))
  prim.check(wide > 0, "`rate` must be positive, but is ", rate)
  _placed(_exponential(source, shape, _drawn_float(dtype, "exponential"), wide), none, pin_memory)
}

# Whether `dtype` holds the integer `n`, and all those between it and 0.
fn _holds_integer(dtype, n) {
  if _is_float(dtype) { n >= -2 ** _significand_bits(dtype) and n <= 2 ** _significand_bits(dtype) }
  else if dtype == u64 { n >= 0 }
  else { i64(dtype(n)) == n }
}

fn _bound(x, name) {
  let n = _integer(x, name)
  if _number_kind(x) == "unsigned" { prim.check(n >= 0, "`", name, "` does not fit in i64") }
  i64(n)
}

# Integers spread evenly from `low` up to but not including `high`.
fn randint(low, high, shape, dtype=i64, device=none, generator=none, pin_memory=false) {
  let (source, dtype) = (_source(device, generator, pin_memory), _drawn_type(dtype, i64))
  let (low, high) = (_bound(low, "low"), _bound(high, "high"))
  prim.check(low < high, "randint needs `low` < `high`, but they are ", low, " and ", high)
  prim.check(_holds_integer(dtype, low) and _holds_integer(dtype, high - 1),
             "the range from ", low, " to ", high, " does not fit in ", dtype)
  let x = _draw(source, prim.shape(shape), true,
                |shape| _filled("randint", source, shape, i64, low, high),
                |word, i| _philox_randint(word, i, low, high))
  _placed(dtype(x), none, pin_memory)
}

# The numbers from 0 to n - 1 in a random order.
fn randperm(n, dtype=i64, device=none, generator=none, pin_memory=false) {
  let (source, dtype) = (_source(device, generator, pin_memory), _drawn_type(dtype, i64))
  let shape = prim.shape(_integer(n, "n"))
  prim.check(_holds_integer(dtype, i64(maximum(shape[0] - 1, 0))),
             "the numbers below ", n, " do not fit in ", dtype)
  let order = if _is_philox(source[1]) {
    let word = _next_stream(source[1], shape[0] > 0)
    prim.on(prim.argsort((_long(word, i) for i < shape[0]), false), source[0])
  } else {
    _filled("randperm", source, shape, i64, 0, 0)
  }
  _placed(dtype(order), none, pin_memory)
}

# Bools that are true with probability `p`. Unless it `advances`, `p` is 0 or 1.
fn _coin_flips(name, source, shape, meant_for, p, advances) {
  _draw(source, prim.shape(shape), advances,
        |shape| _filled(name, source, shape, bool, p, advances, meant_for),
        |word, i| _philox_bernoulli(word, i, p))
}

# The source of a draw that goes with the tensor `x`.
fn _source_for(x, device, generator) {
  _source(if device == none and x.ndim > 0 { x.device } else { device }, generator, false)
}

# 1 with probability `p`, and otherwise 0. A tensor `p` gives the default shape and dtype.
fn bernoulli(p, shape=none, dtype=none, device=none, generator=none) {
  let dtype = _drawn_type(dtype, _float_type(p))
  if prim.kind(p) == "number" or (shape != none and _is_scalar(p)) {
    let (source, shape) = (_source(device, generator, false), _default(shape, []))
    return dtype(_coin_flips("bernoulli", source, shape, dtype, _probability(p), true))
  }
  let p = _widened(if shape == none { p } else { broadcast_to(p, shape) })
  prim.check(all((p >= 0) & (p <= 1)), "a probability must be from 0 to 1, but these go from ",
             -_peak(-p, none, false), " to ", _peak(p, none, false))
  dtype(_units("thresholds", _source_for(p, device, generator), p.shape, p.dtype, 0) < p)
}

# The share of a row's total up to each place. It adds in order, as PyTorch does.
fn _running_shares(weights) {
  var (shares, total) = (weights, _like(weights, 0))
  for i in range(len(weights)) {
    total += weights[i]
    shares[i] = total
  }
  shares / total
}

# The first place whose share reaches `u`.
fn _place_of_share(shares, u) {
  var (first, last) = (0, len(shares) - 1)
  while first < last {
    let middle = first + (last - first >> 1)
    if f64(prim.read(shares, [middle])) < u { first = middle + 1 } else { last = middle }
  }
  first
}

fn _with_replacement(source, weights, n) {
  let rows = weights.shape[:-1]
  let shares = prim.tabulate(rows, |at| _running_shares(_widened(prim.read(weights, at))))
  let u = _units("picks", source, prim.shape(prim.join(rows, [n])), f64, n)
  prim.tabulate(u.shape, |at| _place_of_share(prim.read(shares, at[:-1]), prim.read(u, at)))
}

# Each place waits for a time with its weight as the rate, and the first `n` to finish win.
fn _without_replacement(source, weights, n) {
  let times = _exponential(source, weights.shape, weights.dtype, 1.0)
  let speeds = where(weights > 0, weights / times, -1)
  if _is_exactly(n, 1) { argmax(speeds, -1, true) } else { topk(speeds, n)[1] }
}

# `n` places along the last axis of `p`, as i64, each chosen in proportion to its weight there.
fn multinomial(p, n=1, replacement=false, generator=none) {
  let weights = _converted(_ranked(p, "multinomial", 1, none), _float_type(p))
  let n = _integer(n, "n")
  prim.check(n > 0, "multinomial must draw at least 1 sample, and not ", n)
  prim.check(all((weights >= 0) & (weights < inf)),
             "multinomial's weights cannot be negative, infinite or NaN")
  let possible = sum(weights > 0, -1)
  prim.check(all(possible > 0), "multinomial needs a positive weight in every row")
  prim.check(replacement or all(possible >= n), "multinomial cannot draw ", n,
             " samples from fewer positive weights\n`replacement=true` allows repeats")
  let source = _source_for(weights, none, generator)
  if replacement and n > 1 { _with_replacement(source, weights, n) }
  else { _without_replacement(source, weights, n) }
}

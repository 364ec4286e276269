# The philox generator's distributions, as functions of an element's position in its draw.
#
# docs/random.md defines every step here, and none may ever change. They use only operations that
# IEEE 754 rounds exactly, and `_times` keeps products from fusing, so every device gets the same
# bits. `word(p)` is the draw's word at position `p`, and `T` is f32 or f64.

fn _times(a, b) { prim.rounded(a * b) }

# The coefficients start from the lowest power.
fn _polynomial(x, coefficients) {
  if len(coefficients) == 1 { _like(x, coefficients[0]) }
  else { _times(_polynomial(x, coefficients[1:]), x) + coefficients[0] }
}

fn _long(word, i) { u64(word(2 * i + 1)) << 32 | u64(word(2 * i)) }

fn _significand_bits(dtype) {
  if dtype == f64 { 53 } else if dtype == f32 { 24 } else if dtype == f16 { 11 } else { 8 }
}

# From 0 up to but not including 1, in steps that `dtype` holds.
fn _philox_unit(word, i, dtype) {
  let bits = _significand_bits(dtype)
  let whole = if dtype == f64 { f64(i64(_long(word, i) >> 11)) }
              else { f32(i32(word(i) >> (32 - bits))) }
  whole * 2.0 ** -bits
}

fn _philox_uniform(word, i, dtype, low, high) {
  let unit = _philox_unit(word, i, dtype)
  if _is_exactly(low, 0) and _is_exactly(high, 1) { return dtype(unit) }
  let T = _working_type(dtype)
  let x = dtype(_times(unit, T(high) - T(low)) + T(low))
  where(x < high, x, low)
}

# A number strictly between 0 and 1, which keeps its precision near 0, and one more random bit.
fn _open_unit(word, i, T) {
  if T == f64 {
    let long = _long(word, i)
    ((f64(i64(long & 0xfffffffffffff)) + 0.5) * 2.0 ** -52, i64(long) < 0)
  } else {
    let v = (f32(i32(word(i) & 0x7fffffff)) + 0.5) * 2.0 ** -31
    (where(v < 1, v, 1 - 2.0 ** -24), i32(word(i)) < 0)
  }
}

# -log(v / 2 ** halvings), for a `v` from _open_unit.
fn _minus_log(v, halvings) {
  var (m, e) = (v, _like(v, halvings))
  for k in prim.join(if v.dtype == f64 { [32] } else { [] }, [16, 8, 4, 2, 1]) {
    let is_small = m < sqrt(2.0) * 2.0 ** -k
    m = where(is_small, m * 2.0 ** k, m)
    e = where(is_small, e + k, e)
  }
  let s = (m - 1) / (m + 1)
  let series = [2 / (2 * n + 1) for n in range(if v.dtype == f64 { 11 } else { 5 })]
  _times(e, 0.6931471805599453) - _times(s, _polynomial(s * s, series))
}

fn _philox_exponential(word, i, dtype, rate) {
  let T = _working_type(dtype)
  dtype(prim.rounded(_minus_log(_open_unit(word, i, T)[0], 0) / T(rate)))
}

# The numerators and denominators of Wichura's algorithm AS 241 (Applied Statistics 37, 1988), for
# the centre, the tail and the far tail.
fn _quantile_coefficients(T) {
  if T == f32 {
    return [
      ([3.3871327179, 50.434271938, 159.29113202, 59.109374720],
       [1, 17.895169469, 78.757757664, 67.187563600]),
      ([1.4234372777, 2.7568153900, 1.3067284816, 0.17023821103],
       [1, 0.73700164250, 0.12021132975]),
    ]
  }
  [
    ([3.3871328727963666080, 133.14166789178437745, 1971.5909503065514427, 13731.693765509461125,
      45921.953931549871457, 67265.770927008700853, 33430.575583588128105, 2509.0809287301226727],
     [1, 42.313330701600911252, 687.18700749205790830, 5394.1960214247511077,
      21213.794301586595867, 39307.895800092710610, 28729.085735721942674, 5226.4952788528545610]),
    ([1.42343711074968357734, 4.63033784615654529590, 5.76949722146069140550,
      3.64784832476320460504, 1.27045825245236838258, 2.41780725177450611770e-1,
      2.27238449892691845833e-2, 7.74545014278341407640e-4],
     [1, 2.05319162663775882187, 1.67638483018380384940, 6.89767334985100004550e-1,
      1.48103976427480074590e-1, 1.51986665636164571966e-2, 5.47593808499534494600e-4,
      1.05075007164441684324e-9]),
    ([6.65790464350110377720, 5.46378491116411436990, 1.78482653991729133580,
      2.96560571828504891230e-1, 2.65321895265761230930e-2, 1.24266094738807843860e-3,
      2.71155556874348757815e-5, 2.01033439929228813265e-7],
     [1, 5.99832206555887937690e-1, 1.36929880922735805310e-1, 1.48753612908506148525e-2,
      7.86869131145613259100e-4, 1.84631831751005468180e-5, 1.42151175831644588870e-7,
      2.04426310338993978564e-15]),
  ]
}

# The `z` whose size a normal number exceeds with probability `v`.
fn _normal_quantile(v) {
  let regions = _quantile_coefficients(v.dtype)
  let ratio = |region, x| (_polynomial(x, regions[region][0]), _polynomial(x, regions[region][1]))
  let either = |condition, a, b| (where(condition, a[0], b[0]), where(condition, a[1], b[1]))
  let (q, r) = (0.5 - v * 0.5, sqrt(_minus_log(v, 1)))
  let centre = ratio(0, 0.180625 - _times(q, q))
  let tail = if v.dtype == f32 { ratio(1, r - 1.6) }
             else { either(r <= 5, ratio(1, r - 1.6), ratio(2, r - 5)) }
  let (above, below) = either(q <= 0.425, (q * centre[0], centre[1]), tail)
  above / below
}

fn _philox_normal(word, i, dtype, mean, std) {
  let T = _working_type(dtype)
  let (v, is_negative) = _open_unit(word, i, T)
  let size = _normal_quantile(v)
  dtype(_times(where(is_negative, -size, size), T(std)) + T(mean))
}

fn _philox_bernoulli(word, i, p) { i32(word(i) >> 1) <= i32(ceil(p * 2.0 ** 31) - 1) }

# The upper 64 bits of a product of two u64.
fn _high_product(a, b) {
  let (a0, a1, b0, b1) = (a & 0xffffffff, a >> 32, b & 0xffffffff, b >> 32)
  let middle = a1 * b0 + (a0 * b0 >> 32)
  a1 * b1 + (middle >> 32) + (a0 * b1 + (middle & 0xffffffff) >> 32)
}

fn _philox_randint(word, i, low, high) {
  i64(u64(low) + _high_product(_long(word, i), u64(high) - u64(low)))
}

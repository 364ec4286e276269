# Constants, and the functions that work element by element.

# The ratio of a circle's circumference to its diameter, as a weak number.
const pi = 3.141592653589793
# Infinity.
const inf = 1.0 / 0.0
# Not a number.
const nan = prim.op("abs", 0.0 / 0.0)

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
fn sigmoid(x) {
  _narrowed(_with_rule(|x| 1 / (1 + exp(-x)), |_, y, g| g * y * (1 - y), _widened(x)), x)
}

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
  # At a bound, the whole gradient goes to `x`.
  let held = |x, y| if prim.differentiating() and _is_float(y) { where(x == y, x, y) } else { y }
  let raised = if min == none { _operand(x) } else { held(x, maximum(x, min)) }
  if max == none { raised } else { held(raised, minimum(raised, max)) }
}

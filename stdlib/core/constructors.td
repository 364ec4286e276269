# Tensors made from nothing. Unless a device is given, each is made where it is used.

fn _placed(x, device, pinned) {
  if pinned { pin_memory(prim.on(x, device)) } else { prim.on(x, device) }
}

# A tensor of this shape with `fill_value` everywhere. Its dtype is the value's unless one is given.
fn full(shape, fill_value, dtype=none, device=none, pin_memory=false) {
  let value = _converted(fill_value, dtype)
  let x = if value.ndim == 0 { prim.tabulate(shape, |_| value) } else { broadcast_to(value, shape) }
  _placed(x, device, pin_memory)
}

# A tensor of zeros.
fn zeros(shape, dtype=f32, device=none, pin_memory=false) {
  full(shape, 0, _default(dtype, f32), device, pin_memory)
}

# A tensor of ones.
fn ones(shape, dtype=f32, device=none, pin_memory=false) {
  full(shape, 1, _default(dtype, f32), device, pin_memory)
}

# `fill_value` everywhere, with the shape, dtype and device of `x`.
fn full_like(x, fill_value, dtype=none, device=none, pin_memory=false) {
  let x = _tensor(x)
  let device = if device == none and not pin_memory { x.device } else { device }
  full(x.shape, fill_value, _default(dtype, x.dtype), device, pin_memory)
}

# Zeros with the shape, dtype and device of `x`.
fn zeros_like(x, dtype=none, device=none, pin_memory=false) {
  full_like(x, 0, dtype, device, pin_memory)
}

# Ones with the shape, dtype and device of `x`.
fn ones_like(x, dtype=none, device=none, pin_memory=false) {
  full_like(x, 1, dtype, device, pin_memory)
}

# The numbers from `start` up to but not including `stop`, `step` apart. `arange(n)` starts at 0.
fn arange(start=none, stop=none, step=1, dtype=none, device=none, pin_memory=false) {
  if start == none and stop == none { prim.fail("`arange` needs a value for `stop`") }
  let (start, stop) = if stop == none { (0, start) } else { (_default(start, 0), stop) }
  let natural = prim.result_type(start, stop, step)
  prim.check(step != 0, "the step of arange cannot be 0")
  let (count, start, step) = if _is_float(natural) {
    let steps = ceil((_in_f64(stop) - _in_f64(start)) / _in_f64(step))
    prim.check(steps < 2.0 ** 62, "arange cannot count from ", start, " to ", stop, " by ", step)
    (i64(steps), _in_f64(start), _in_f64(step))
  } else {
    let (start, step) = (_integer(start, "start"), _integer(step, "step"))
    (-((start - _integer(stop, "stop")) // step), start, step)
  }
  let element = |i| _converted(start + i * step, _default(dtype, natural))
  _placed((element(i) for i < maximum(count, 0)), device, pin_memory)
}

# `num` evenly spaced numbers from `start` to `stop`, which is the last one if `endpoint` holds.
fn linspace(start, stop, num=50, endpoint=true, dtype=none, device=none, pin_memory=false) {
  let dtype = _default(dtype, _float_type(prim.result_type(start, stop)))
  let (start, stop, num) = (_in_f64(start), _in_f64(stop), _integer(num, "num"))
  let gaps = maximum(if endpoint { num - 1 } else { num }, 1)
  let step = (stop - start) / gaps
  let finish = |x| _converted(if _is_float(_converted(0, dtype)) { x } else { floor(x) }, dtype)
  _placed((finish(where(i == gaps, stop, start + i * step)) for i < num), device, pin_memory)
}

# An `N` by `M` matrix with ones on its diagonal, or on the one `k` places above it.
fn eye(N, M=none, k=0, dtype=f32, device=none, pin_memory=false) {
  let (dtype, k) = (_default(dtype, f32), _integer(k, "k"))
  _placed((_converted(j - i == k, dtype) for i < N, j < _default(M, N)), device, pin_memory)
}

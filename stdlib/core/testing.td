# Comparing results in tests. Floats are compared in f64, on the CPU.

# The default (rtol, atol) of a value's dtype. Literals are exact.
fn _tolerance(x) {
  if prim.kind(x) != "tensor" or not _is_float(x) { (0.0, 0.0) }
  else if x.dtype == f64 { (1e-7, 1e-7) }
  else if x.dtype == f32 { (1.3e-6, 1e-5) }
  else if x.dtype == f16 { (1e-3, 1e-5) }
  else { (1.6e-2, 1e-5) }
}

fn _assert_tensors_close(actual, expected, rtol, atol, equal_nan) {
  let exact = not _is_float(actual) and not _is_float(expected)
  let (a, e) = [cpu(_converted(x, if exact { none } else { f64 })) for x in (actual, expected)]
  if e.ndim > 0 { _require_shape(_tensor(actual), e.shape, "the actual value") }
  let (mine, theirs) = (_tolerance(actual), _tolerance(expected))
  let least = if exact { 0.0 } else { 1e-7 }
  let rtol = _default(rtol, maximum(maximum(mine[0], theirs[0]), least))
  let atol = _default(atol, maximum(maximum(mine[1], theirs[1]), least))
  let (got, wanted) = (flatten(a), flatten(broadcast_to(e, a.shape)))
  # Large integers that differ may be equal in f64.
  let error = maximum(abs(f64(got) - f64(wanted)), if exact { 1 } else { 0 })
  let near = (error < inf) & (error <= atol + rtol * abs(f64(wanted)))
  let wrong = ~((got == wanted) | near | (isnan(got) & isnan(wanted) & equal_nan))
  if any(wrong) {
    let worst = argmax(where(wrong, error, -1))
    prim.assert(false, "values are not close: ", sum(wrong), " of ", got.shape[0], " differ; at ",
                _unravelled(worst, a.shape), " there is ", got[worst], " instead of ",
                wanted[worst], "\nthe tolerances are rtol=", rtol, " and atol=", atol)
  }
}

# Fails unless abs(actual - expected) <= atol + rtol * abs(expected) throughout two tensors or
# trees. The tolerances default to those of torch.testing.assert_close for the coarser dtype.
# `expected` may be one number for a whole tensor.
fn assert_close(actual, expected, rtol=none, atol=none, equal_nan=false) {
  let is_leaf = |x| prim.kind(x) == "tensor" or prim.kind(x) == "number"
  if is_leaf(actual) or is_leaf(expected) {
    _assert_tensors_close(actual, expected, rtol, atol, equal_nan)
  } else {
    let parts = |x| if _is_sequence(x) { _list(x) } else { prim.leaves(x) }
    let (got, wanted) = (parts(actual), parts(expected))
    if len(got) != len(wanted) {
      prim.fail("assert_close is given trees of ", len(got), " and of ", len(wanted), " parts")
    }
    for (a, e) in zip(got, wanted) { assert_close(a, e, rtol, atol, equal_nan) }
  }
}

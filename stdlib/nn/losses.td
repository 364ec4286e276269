# Losses.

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

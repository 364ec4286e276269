# Dense layers and look-ups.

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
# read like any other, but gets no gradient.
# An id out of range is an error.
fn embedding(ids, weight, padding_idx=none) {
  let (ids, weight) = (_integers(ids, "embedding"), _ranked(weight, "embedding's weight", 2, 2))
  let padding = if padding_idx == none { none } else { _padding_row(padding_idx, len(weight)) }
  let rows = weight[ids]
  if padding == none or not prim.differentiating() { return rows }
  where((ids == padding)[..., none], stop_gradient(rows), rows)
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

# Products and norms. A product is plain index notation, which the compiler recognises and tiles.

# The dtype in which products that give `dtype` are formed.
fn _product_type(dtype) {
  if _is_float(dtype) { _working_type(dtype) }
  else { prim.result_type(dtype, if dtype == u32 or dtype == u64 { u32 } else { i32 }) }
}

# Sums the last axis of `a` against the rows of `b`, for each element of `shape`. `places(at)` gives
# that element's leading indices in `a` and in `b`.
fn _contract(a, b, shape, places) {
  let rows = maximum(b.ndim - 2, 0)
  let depth = prim.same_size(a.shape[-1], b.shape[rows], "the last axis of ", a, " must match the ",
                             if b.ndim == 1 { "length" } else { "rows" }, " of ", b)
  let dtype = prim.result_type(a, b)
  let wide = _product_type(dtype)
  prim.tabulate(shape, |at| {
    let (in_a, in_b) = places(at)
    let left = |k| wide(prim.read(a, prim.join(in_a, [k])))
    let right = |k| wide(prim.read(b, prim.join(in_b, [k], if b.ndim > 1 { [at[-1]] } else { [] })))
    dtype(prim.total(left(k) * right(k) for k < depth))
  })
}

# The matrix product `a @ b`, in which integers keep their dtype.
# A vector counts as a row on the left and a column on the right, and
# axes before the last two broadcast.
fn matmul(a, b) {
  let (a, b) = _tensors([a, b])
  if a.ndim == 0 or b.ndim == 0 {
    prim.fail("a matrix product cannot take a scalar\nto scale, write `*`")
  }
  let (batch_a, batch_b) = (a.shape[:maximum(a.ndim - 2, 0)], b.shape[:maximum(b.ndim - 2, 0)])
  let batch = prim.broadcast_shapes(batch_a, batch_b)
  let (rows, columns) = (a.shape[len(batch_a):-1], b.shape[len(batch_b) + 1:])
  _contract(a, b, prim.join(batch, rows, columns), |at| {
    let (outer, row) = (at[:len(batch)], at[len(batch):len(batch) + len(rows)])
    (prim.join(_unstretched(outer, batch_a), row), _unstretched(outer, batch_b))
  })
}

# The inner product of vectors, and the matrix product of matrices. In general, every vector along
# the last axis of `a` meets every column of `b`.
fn dot(a, b) {
  if _tensor(a).ndim == 0 or _tensor(b).ndim == 0 { return _operand(a) * _operand(b) }
  let (a, b) = _tensors([a, b])
  let (lead, rows) = (a.ndim - 1, maximum(b.ndim - 2, 0))
  let shape = prim.join(a.shape[:lead], b.shape[:rows], b.shape[rows + 1:])
  _contract(a, b, shape, |at| (at[:lead], at[lead:lead + rows]))
}

# The matrix of every element of `a` times every element of `b`.
fn outer(a, b) {
  let (a, b) = _tensors([a, b])
  flatten(a)[:, none] * flatten(b)
}

fn _vector_norm(size, ord, axes) {
  if ord == 2 { _root(sqrt, sum(size * size, axes, true)) }
  else if ord == 1 { sum(size, axes, true) }
  else if ord == 0 { sum(size != 0, axes, true, size.dtype) }
  else if ord == inf { maximum(_peak(size, axes, true), 0) }
  else if ord == -inf { min(size, axes, true) }
  else { _like(size, _root(|total| total ** (1 / ord), sum(size ** ord, axes, true))) }
}

fn _matrix_norm(size, ord, axes) {
  prim.check(abs(ord) == 1 or abs(ord) == inf,
             "a matrix norm's `ord` must be \"fro\", 1, -1, inf or -inf, and not ", ord,
             "\nfor a norm of all the elements, write `norm(flatten(x), ord)`")
  let (summed, compared) = if abs(ord) == 1 { (axes[0], axes[1]) } else { (axes[1], axes[0]) }
  _vector_norm(sum(size, summed, true), ord * inf, compared)
}

# The square root of the sum of squares. With `ord`, that norm of a vector (one axis) or of a matrix
# (two axes), as in numpy.linalg.norm, except for those that need singular values.
fn norm(x, ord=none, axis=none, keepdims=false) {
  let wide = _widened(_tensor(x))
  let axes = prim.axes(axis, wide.ndim)
  if prim.kind(ord) == "str" { _require_choice(ord, "ord", ["fro"]) }
  let y = if ord == none or prim.kind(ord) == "str" { _vector_norm(wide, 2, axes) }
          else if len(axes) == 1 { _vector_norm(abs(wide), ord, axes) }
          else if len(axes) == 2 { _matrix_norm(abs(wide), ord, axes) }
          else { prim.fail("a norm with `ord` is over one axis or two, and not ", len(axes)) }
  _float_type(x)(if keepdims { y } else { squeeze(y, axes) })
}

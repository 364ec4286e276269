# What the rest of the library uses to read its arguments.
#
# The files of this folder are one module, `core`, which is always in scope. It has NumPy's
# arguments and behaviour, and is written on the primitives of docs/primitives.md. Ranks, axes and
# dtypes are compile-time values, so the lists and most of the `if`s are gone once a call has been
# checked. `at` is always the list of one element's indices. A name that starts with `_` is hidden
# from users.

fn _default(value, fallback) { if value == none { fallback } else { value } }

fn _is_sequence(x) { prim.kind(x) == "list" or prim.kind(x) == "tuple" }

fn _is_scalar(x) { prim.kind(x) == "number" or (prim.kind(x) == "tensor" and x.ndim == 0) }

fn _list(x) { if _is_sequence(x) { [item for item in x] } else { [x] } }

fn _tensor(x) { if prim.kind(x) == "tensor" { x } else { tensor(x) } }

# Like `_tensor`, but a weak number stays weak.
fn _operand(x) { if prim.kind(x) == "number" { x } else { _tensor(x) } }

# Converts in one step, so that a literal is not rounded to f32 on its way to f64.
fn _converted(x, dtype) {
  if dtype == none { return _tensor(x) }
  if prim.kind(dtype) != "dtype" {
    let hint = if prim.kind(dtype) == "str" { "write it without quotes" }
               else { "a shape is one argument, as in `zeros([2, 3])`" }
    prim.fail("`dtype` must be a dtype such as f32, and not ", dtype, "\n", hint)
  }
  if _is_sequence(x) { tensor(x, dtype=dtype) } else { dtype(x) }
}

# A list of operands as tensors. As with operators, weak numbers take the dtype of those they meet.
fn _tensors(operands) {
  let dtype = prim.result_type(operands)
  let has_numbers = len(prim.leaves(operands)) > 0
  [if prim.kind(x) == "tensor" or not has_numbers { _tensor(x) } else { _converted(x, dtype) }
   for x in operands]
}

fn _in_f64(x) { if prim.kind(x) == "number" { 1.0 * x } else { f64(x) } }

fn _like(x, value) { _converted(value, x.dtype) }

fn _number_kind(x) { prim.dtype_kind(prim.result_type(x)) }

fn _is_float(x) { _number_kind(x) == "float" }

fn _is_integer(x) { _number_kind(x) == "signed" or _number_kind(x) == "unsigned" }

fn _is_exactly(x, constant) { prim.is_constant(x) and x == constant }

# The dtype that a float function of `x` gives, and the one that it computes in.
fn _float_type(x) { if _is_float(x) { prim.result_type(x) } else { f32 } }

fn _working_type(x) { if prim.result_type(x) == f64 { f64 } else { f32 } }

fn _widened(x) { if prim.kind(x) == "number" { 1.0 * x } else { _converted(x, _working_type(x)) } }

# `y`, computed from `_widened(x)`, rounded once to its final type.
fn _narrowed(y, x) { if prim.kind(x) == "number" { y } else { _float_type(x)(y) } }

fn _truth(x) {
  if _number_kind(x) != "bool" { _operand(x) != 0 }
  else if _is_sequence(x) { tensor(x, dtype=bool) }  # Else an empty list would become f32.
  else { x }
}

# An integer argument in 64 bits, whatever its own type.
fn _integer(x, name) {
  if not (_is_scalar(x) and _is_integer(x)) {
    prim.fail("`", name, "` must be an integer, not ", x)
  }
  if prim.kind(x) == "number" { x } else { i64(x) }
}

# `x` as a tensor, which `user` needs to have from `fewest` to `most` axes.
fn _ranked(x, user, fewest, most) {
  let x = _tensor(x)
  if x.ndim < fewest or (most != none and x.ndim > most) {
    let bound = if most == none { " or more" }
                else if most > fewest { " or " + str(most) } else { "" }
    prim.fail(user, " needs a tensor of rank ", fewest, bound, ", but ", x, " has rank ", x.ndim)
  }
  x
}

fn _require_shape(x, shape, what) {
  if x.ndim != len(shape) { prim.fail(what, " must have the shape ", shape, ", but is ", x) }
  for (actual, wanted) in zip(x.shape, shape) {
    prim.same_size(actual, wanted, what, " must have the shape ", shape, ", but is ", x)
  }
}

# An argument that gives one value for all, or `count` of them, as a list of `count`.
fn _each(value, count, name) {
  let values = _list(value)
  if len(values) != 1 and len(values) != count {
    prim.fail("`", name, "` must have one value or ", count, ", but has ", len(values))
  }
  [values[i % len(values)] for i in range(count)]
}

fn _require_choice(value, name, choices) {
  if prim.kind(value) != "str" { prim.fail("`", name, "` must be a string, and not ", value) }
  prim.check(_holds(choices, value),
             "`", name, "` must be ", _alternatives(choices), ", and not \"", value, "\"")
}

fn _alternatives(choices) {
  let first = "\"" + choices[0] + "\""
  if len(choices) == 1 { first }
  else { first + (if len(choices) == 2 { " or " } else { ", " }) + _alternatives(choices[1:]) }
}

# ---- Lists of sizes, axes and indices

fn _product(sizes) { if len(sizes) == 0 { 1 } else { sizes[0] * _product(sizes[1:]) } }

fn _holds(items, item) { len(items) > 0 and (items[0] == item or _holds(items[1:], item)) }

fn _position(items, item) { if items[0] == item { 0 } else { 1 + _position(items[1:], item) } }

fn _replaced(items, position, item) { prim.join(items[:position], [item], items[position + 1:]) }

# The axes below `rank` for which `wanted(axis)` holds.
fn _axes_where(rank, wanted) {
  if rank == 0 { [] }
  else { prim.join(_axes_where(rank - 1, wanted), if wanted(rank - 1) { [rank - 1] } else { [] }) }
}

# Where the element `at` of a broadcast result lies in an operand of this shape.
fn _unstretched(at, shape) {
  let skipped = len(at) - len(shape)
  [if _is_exactly(shape[a], 1) { 0 } else { at[skipped + a] } for a in range(len(shape))]
}

fn _unravelled(flat, shape) {
  let stride = |a| maximum(_product(shape[a + 1:]), 1)
  [(if a == 0 { flat } else { flat % stride(a - 1) }) // stride(a) for a in range(len(shape))]
}

// The derivatives of single operations, which serve both directions.
#ifndef TD_TRANSFORM_GRADIENT_PARTIALS_H
#define TD_TRANSFORM_GRADIENT_PARTIALS_H

#include "ir/rewrite.h"

// Half floats have their derivatives in f32.
static inline DType derivative_dtype(DType t) { return dtype_is_half(t) ? DT_F32 : t; }

// The new type of an old value's derivative, and zeros of it, where the value lies.
Type derivative_type(Rewriter *r, const Value *old);
Value *derivative_zeros(Rewriter *r, const Value *old);

// The program gives and takes derivatives in its own types. The first makes one that it gives, an
// old value, ready for use. The second gives back the old value's, which may be NULL for zeros.
Value *derivative_widened(Rewriter *r, const Value *old);
Value *derivative_narrowed(Rewriter *r, const Value *old, Value *derivative);

// `amount` times the derivative of an operation by one of its operands, or NULL for zero. The
// operation has been copied.
Value *times_partial(Rewriter *r, const Instr *op, int position, Value *amount);

#endif

// Keeps the index algebra, which reasons as if integers never wrap, away from those that do.
//
// Arithmetic enters the algebra in one of two ways. Either constants bound it, or it is a product
// of sizes with at most one axis, which is checked once, outside the loops. The rest, such as `k *
// k * k`, stays plain arithmetic, which wraps, and of which nothing is proved.
#ifndef TD_IR_OVERFLOW_H
#define TD_IR_OVERFLOW_H

#include "ir/build.h"

// A bound on `x` and on every part of it that constants alone give, or else infinity.
double index_magnitude(const Index *x);

// Whether it could wrap with sizes that are nothing unusual.
bool index_may_well_wrap(const Index *x);

// Makes the program fail if its sizes are such that `x` could wrap.
void ir_forbid_wrapping(Builder *b, const Index *x);
bool instr_forbids_wrapping(const Instr *instr); // Whether it is one of those checks.

// Conditions under which the terms of `x` that come from data, as in `4 * max(n, 0)`, do not wrap.
// Each is an ir_nonnegative.
ValueList ir_data_is_modest(Builder *b, const Index *x);

#endif

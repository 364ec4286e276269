// Finds terms that neighbouring steps of a map have in common, as those of `x[i + k]` do.
#ifndef TD_TRANSFORM_SUMS_SLIDING_H
#define TD_TRANSFORM_SUMS_SLIDING_H

#include "ir/ir.h"

// Whether `x` depends on the two nests' axes only through inner + shift * outer.
bool value_slides(Algebra *a, const Value *x, const Instr *outer, const Instr *inner,
                  int64_t shift);

#endif

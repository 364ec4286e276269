// Compares what two nests compute.
#ifndef TD_IR_CORRESPOND_H
#define TD_IR_CORRESPOND_H

#include "ir/ir.h"

// Whether `x` in a step of the first nest is `y` in that step of the second. It gives up after
// `most` instructions, since a shared value is compared again at each use.
bool values_correspond(Algebra *a, const Instr *first, const Value *x, const Instr *second,
                       const Value *y, int most);

// Whether `x` is what `y` would be with `to` in place of `from`. Both lie in the loop, and `x` must
// not depend on `from`.
bool value_corresponds_at(Algebra *a, const Instr *loop, const Value *x, const Value *y,
                          Value *from, const Index *to, int most);

#endif

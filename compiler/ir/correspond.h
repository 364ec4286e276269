// Compares what two nests compute.
#ifndef TD_IR_CORRESPOND_H
#define TD_IR_CORRESPOND_H

#include "ir/ir.h"

// Whether `x` in a step of the first nest is `y` in that step of the second. It gives up after
// `most` instructions, since a shared value is compared again at each use.
bool values_correspond(Algebra *a, const Instr *first, const Value *x, const Instr *second,
                       const Value *y, int most);

#endif

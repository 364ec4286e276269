// What masks, shifts and clamps say of an integer that comes from data, so that `table[x & 15]`
// needs no check.
#ifndef TD_IR_RANGE_H
#define TD_IR_RANGE_H

#include "ir/ir.h"

// Gives an i64 its `low` and `high`, if it proves to be small and not negative, or if it is one
// of a few small constants, such as the offsets of neighbours.
void range_note(Algebra *a, Value *value);

#endif

// Rows that each run a recurrence on tensors of their own, or the tape of its gradient. Such rows
// can take a lane each, with those tensors side by side.
#ifndef TD_IR_RECURRENCES_H
#define TD_IR_RECURRENCES_H

#include "ir/ir.h"

// Tensors in lanes take several times the cache, so they are only for many rows, whose loops would
// otherwise have no lanes at all.
enum { FEWEST_RECURRENCES = 16 };
bool rows_run_recurrences(const Instr *rows);

// What must be >= 0 for each lane to have a tensor of that type; or NULL if it never can.
const Index *lane_tensor_room(Algebra *a, const Instr *rows, Type type);

#endif

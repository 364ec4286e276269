// The integers and bools at one step of a loop that follow from constants alone.
#ifndef TD_TRANSFORM_LOOPS_LEVEL_H
#define TD_TRANSFORM_LOOPS_LEVEL_H

#include "ir/ir.h"

typedef struct {
    Algebra *algebra;
    const Instr *loop;
    int64_t step;
    Map known; // A Scalar for each value.
} Level;

Level level_first(Algebra *a, const Instr *loop);
Level level_next(Level *level);
const Scalar *level_number(Level *level, const Value *value); // NULL unless it is known.

#endif

// What `cut loops` needs to know of `lay out loops`.
#ifndef TD_TRANSFORM_LOOPS_LAY_OUT_LOOPS_H
#define TD_TRANSFORM_LOOPS_LAY_OUT_LOOPS_H

#include "ir/ir.h"

// Those whose last axis the loop walks: of its parameters, and of what it reads from outside.
ValueList loop_tensors_to_turn(Algebra *a, const Instr *loop);

#endif

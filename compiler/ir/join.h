// A `stack` or a `concat` of whole tensors that come to lie end to end in memory.
#ifndef TD_IR_JOIN_H
#define TD_IR_JOIN_H

#include "ir/ir.h"

typedef struct {
    Value *tensor;
    const Index *start; // Its position in the result.
} JoinedPart;
typedef VEC(JoinedPart) JoinedParts;

// The parts, in order. There are none unless the nest is such a join, and a kernel of the CPU.
JoinedParts join_parts(Algebra *a, const Instr *root);

#endif

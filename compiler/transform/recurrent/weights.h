// *Weights* are a matrix from outside a loop, which each of its steps reduces in the same way.
#ifndef TD_TRANSFORM_RECURRENT_WEIGHTS_H
#define TD_TRANSFORM_RECURRENT_WEIGHTS_H

#include "ir/ir.h"

// Whether it is known to have too few steps to repay preparing for them.
bool loop_is_short(const Instr *loop);

// Whether it has more, and takes them all, with no effects and no change of size.
bool loop_is_long_and_plain(const Instr *loop);

bool reads_weights(const Instr *loop, const Instr *read);

// Of those that an instruction of the loop reads, or that the loop itself does. It may be 0.
// The second leaves out what differs between the steps of an outermost nest over `rows`, and
// takes in the whole of a stack from which each step takes another large matrix.
const Index *weights_bytes(Algebra *a, const Instr *loop, const Instr *instr);
const Index *shared_weights_bytes(Algebra *a, const Instr *loop, const Index *rows);

#endif

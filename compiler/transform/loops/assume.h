// What a step's values come to, supposing that some of its conditions hold.
#ifndef TD_TRANSFORM_LOOPS_ASSUME_H
#define TD_TRANSFORM_LOOPS_ASSUME_H

#include "ir/ir.h"

// Zero it and set `c`.
typedef struct {
    Compiler *c;
    Map known[2]; // The conditions that are false, and those that are true.
} Assumptions;

// Also takes in what follows from it, as both sides of an `and` do.
void assume(Assumptions *s, const Value *condition, bool truth);
bool is_assumed(const Assumptions *s, const Value *condition, bool truth);

// The value that `x` then merely passes on, or else `x`.
const Value *value_assuming(const Assumptions *s, const Value *x);

// Whether `x` needs one of the values in `sources`, other than through `bypassed`, which may be
// NULL. The sources lie in `loop`.
bool value_needs(Compiler *c, const Instr *loop, const Value *x, ValueList sources,
                 const Value *bypassed);

#endif

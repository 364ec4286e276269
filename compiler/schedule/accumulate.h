// The running state of a reduction or a scan.
#ifndef TD_SCHEDULE_ACCUMULATE_H
#define TD_SCHEDULE_ACCUMULATE_H

#include "schedule/emit.h"

#include "ir/contraction.h"

// Variables, or what they hold. Only an argmin or argmax has a position.
typedef struct {
    Combine how;
    Step *value, *position;
} Accumulator;

// `positions` is the integer type of an argmin's or argmax's position.
Accumulator accumulator_begin(Emitter *e, Combine how, DType dtype, DType positions, int lanes);
void accumulator_clear(Emitter *e, Accumulator variables);
Accumulator accumulator_get(Emitter *e, Accumulator variables);

// Takes in `term`, or its product with `factor` unless that is NULL, in the lanes of `mask`.
// With no mask, a term that has positions may have several times as many lanes as the variables.
void accumulator_add(Emitter *e, Accumulator variables, Step *term, Step *factor, Step *position,
                     Step *mask);

// Takes in a contraction's term for these values of its operands.
void accumulator_add_term(Emitter *e, Accumulator variables, const Contraction *found, Step *left,
                          Step *right);

// These work on held values. Folding combines lanes, until there are at most `lanes`.
Accumulator accumulator_join(Emitter *e, Accumulator x, Accumulator y);
Accumulator accumulator_fold(Emitter *e, Accumulator x, int lanes);

// The running sums across a vector of terms, from a scalar total, which then moves past them.
Step *accumulator_scan(Emitter *e, Accumulator total, Step *terms, Step *mask);

#endif

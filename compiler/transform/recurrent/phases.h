// Sorts the work of a loop's step by when it can run: for many steps ahead of them, step by step,
// or for many steps after them.
#ifndef TD_TRANSFORM_RECURRENT_PHASES_H
#define TD_TRANSFORM_RECURRENT_PHASES_H

#include "ir/uses.h"

typedef enum {
    PHASE_EARLY, // It needs nothing that the loop carries.
    PHASE_CORE,  // The recurrence, and whatever is not worth taking out of it.
    PHASE_LATE,  // The recurrence does not need it.
    PHASE_LAST,  // It needs a carried value that the recurrence does not, as a total or an output.
} Phase;

// What each step adds to an element of a gradient's total, in the `map` that does so.
typedef struct {
    const Instr *map;
    Value *value;
} Addend;
typedef VEC(Addend) Addends;

typedef struct {
    const Uses *uses;
    const Instr *loop;
    Map works;                    // For each instruction of the body.
    uint64_t core;                // A bit for each carried value of the recurrence.
    ValueList saved;              // What the later phases take from the core.
    Addends *totals;              // By carried value; empty for one that is no such total.
    const Index *bytes, *weights; // Of all that is kept for one step, and of what that serves.
} Phases;

// False unless some product would leave the recurrence.
bool phases_find(const Uses *uses, const Instr *loop, Phases *p);

Phase phase_of(const Phases *p, const Instr *instr);
static inline bool phases_carry_in_core(const Phases *p, int position) {
    return p->core >> position & 1;
}

// Whether its results are made for many steps at once, and stored.
bool phases_stack(const Phases *p, const Instr *instr);

// The nest of which the addend is just an element, if nothing else needs that; or NULL.
const Instr *addend_source(const Phases *p, Addend addend);

#endif

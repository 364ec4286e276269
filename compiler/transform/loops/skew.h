// Finds a loop over rows around a recurrence along each row, in which a step only touches the
// columns near its own. A later row may then run while an earlier one is still a little ahead.
#ifndef TD_TRANSFORM_LOOPS_SKEW_H
#define TD_TRANSFORM_LOOPS_SKEW_H

#include "ir/ir.h"

// A row's work: what comes before its recurrence, that loop's steps, and what follows.
typedef enum { PART_BEFORE, PART_STEPS, PART_AFTER, PART_COUNT } Part;

// A tensor that a row is given or makes, with the versions that it makes of that.
typedef struct {
    int number;
    const Value *given[PART_COUNT]; // The version that each part starts from, or NULL,
    const Value *left[PART_COUNT];  // and the one that it leaves.
} Lineage;

typedef struct {
    const Instr *rows, *steps;
    VEC(Lineage *) lineages;
    Map lineage_of;  // By version.
    Combine *totals; // For each scalar that the rows carry, what joins their terms in any order.
    int64_t reach;   // Steps that are farther apart never touch the same element.
} Skew;

bool skew_find(Algebra *a, const Instr *rows, Skew *s);

#endif

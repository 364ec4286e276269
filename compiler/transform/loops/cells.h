// Finds loops that carry one tensor, and whose steps each change a few elements of their own. Those
// may lie far apart, as in a rotation of two rows, a swap or a butterfly. Such an element is a
// cell.
#ifndef TD_TRANSFORM_LOOPS_CELLS_H
#define TD_TRANSFORM_LOOPS_CELLS_H

#include "ir/ir.h"

typedef struct {
    IndexList at;
    bool is_sure; // Every step touches it, so it is in range.
} Cell;

// The steps leave one another alone if one of these is >= 0.
typedef IndexList Gaps;

typedef struct {
    VEC(Cell *) all;
    Map by_access;    // For each read or write of a cell. Other reads see what no step changes.
    VEC(Gaps) doubts; // What the code must still test, ahead of a loop that has some steps.
} Cells;

// False also if there is only one cell, or if lanes would gain nothing.
bool cells_find(Algebra *a, const Instr *loop, Cells *found);

#endif

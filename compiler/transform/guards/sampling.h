// Estimates how often a branch on the axes around it goes one way, by trying it at some of their
// steps.
#ifndef TD_TRANSFORM_GUARDS_SAMPLING_H
#define TD_TRANSFORM_GUARDS_SAMPLING_H

#include "ir/ir.h"

// Whether a third of the steps take that side, or more. False if it depends on data.
bool branch_is_often_taken(Algebra *a, const Instr *branch, int side);

#endif

// Finds loops in which each step sets a slice of its own in every carried tensor, and reads nothing
// that an earlier step has set. A carried scalar must be a total that is exact in any order.
#ifndef TD_TRANSFORM_OWN_SLICES_H
#define TD_TRANSFORM_OWN_SLICES_H

#include "ir/ir.h"

// The part of a carried tensor that one step writes.
typedef struct {
    const Index *at[MAX_RANK]; // NULL for an axis that the slice spans.
    int axis;                  // Along which the steps lie apart,
    int64_t stride;            // and by how much.
    InstrList reads, writes;
    Combine total; // For a scalar, what the steps' terms are joined by; else COMBINE_STACK.
} OwnSlice;

typedef struct {
    OwnSlice *slices; // One for each carried value.
    Map versions;     // For such a value, and each that the step makes from it, its slice.
} OwnSlices;

bool own_slices_find(Algebra *a, const Instr *loop, OwnSlices *found);

// Whether the access is sure to lie in the step's slice. Any other read sees what the tensor held
// before the loop.
bool own_slice_holds(const OwnSlice *slice, const Instr *access);

#endif

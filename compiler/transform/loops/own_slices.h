// Finds loops in which each step sets a slice of its own in every carried tensor, and reads nothing
// that an earlier step has set. A carried scalar must be a total.
#ifndef TD_TRANSFORM_LOOPS_OWN_SLICES_H
#define TD_TRANSFORM_LOOPS_OWN_SLICES_H

#include "ir/ir.h"

// The part of a carried tensor that one step writes.
typedef struct {
    const Index *at[MAX_RANK];    // Where it starts.
    const Index *width[MAX_RANK]; // The same at every step. NULL for an axis that the slice lacks.
    int axis;                     // Along which the steps lie apart,
    const Index *stride;          // by how much,
    int direction;                // and which way: 1 or -1.
    InstrList reads, writes;
    InstrList late_reads; // Those that may meet what an earlier step has set.
    Combine total;   // For a scalar, what joins the steps' terms in any order; else COMBINE_STACK.
    bool is_ordered; // For a float sum, whose terms are stacked and then added one by one.
} OwnSlice;

typedef struct {
    OwnSlice *slices; // One for each carried value.
    Map versions;     // For such a value, and each that the step makes from it, its slice.
} OwnSlices;

bool own_slices_find(Algebra *a, const Instr *loop, OwnSlices *found);
// The same, as if some of the carried values were each step's own.
bool own_slices_beside(Algebra *a, const Instr *loop, const bool *is_left_out, OwnSlices *found);

// As the first, but the slices may have late reads.
bool own_slices_with_late_reads(Algebra *a, const Instr *loop, OwnSlices *found);

// place_slices.c. Works out where the slice lies from its writes, and lists its late reads. False
// unless the steps' slices lie apart.
bool own_slice_place(Algebra *a, const Instr *loop, OwnSlice *slice);

// Whether the access is sure to lie in the step's slice. Any other read sees what the tensor held
// before the loop.
bool own_slice_holds(Algebra *a, const OwnSlice *slice, const Instr *access);

#endif

// Recognises the list of a mask's positions, which the elaborator makes by a scan and a scatter.
#ifndef TD_TRANSFORM_MASKS_LISTING_H
#define TD_TRANSFORM_MASKS_LISTING_H

#include "ir/ir.h"

typedef struct {
    const Instr *total; // The count of the chosen.
    const Instr *steps; // The nest that writes their positions,
    const Instr *test;  // and its read of the mask.
} Listing;

// Whether the instruction is the update that makes such a list, on the CPU.
bool listing_find(Algebra *a, const Instr *update, Listing *k);

#endif

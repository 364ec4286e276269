// A reduction of floats over one or more axes, of which passes run several side by side.
#ifndef TD_TRANSFORM_FOLDS_H
#define TD_TRANSFORM_FOLDS_H

#include "ir/ir.h"

typedef struct {
    const Instr *nests[MAX_RANK]; // One inside the other.
    int count;
    Combine how;
    const Block *term; // The innermost body. It has no blocks of its own.
    double terms;      // An estimate.
} Folds;

// Whether all that is not light in the block is one such reduction, with one result.
bool folds_find(const Block *block, Folds *folds);

#endif

// A sum, product or extreme over one or more axes.
#ifndef TD_TRANSFORM_FOLDS_H
#define TD_TRANSFORM_FOLDS_H

#include "ir/ir.h"

typedef struct {
    const Instr *nests[MAX_RANK]; // One inside the other, each with one result.
    int count;
    Combine how;
    const Block *term; // The innermost body.
    double terms;      // An estimate.
} Folds;

// Those of one kind from `first` inwards. There are none if it is NULL, or anything else.
Folds folds_from(const Instr *first);

// Whether no extent depends on what is defined inside `root`.
bool folds_form_box(const Folds *folds, const Instr *root);

// Whether all that is not light in the block is one such reduction, whose term has no blocks. The
// second asks for floats too.
bool folds_find(const Block *block, Folds *folds);
bool folds_find_floats(const Block *block, Folds *folds);

static inline const Instr *folds_last(const Folds *folds) { return folds->term->owner; }

#endif

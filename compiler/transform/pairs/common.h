// Chooses what the terms of (i, j) keep for those of (j, i).
#ifndef TD_TRANSFORM_PAIRS_COMMON_H
#define TD_TRANSFORM_PAIRS_COMMON_H

#include "transform/pairs/likeness.h"

typedef struct {
    Pairs pairs;
    ValueList kept;
} Common;

// Whether `inner` is a sum over pairs whose terms have enough in common.
bool find_common(Algebra *a, const Instr *inner, Common *common);

#endif

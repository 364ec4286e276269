// What a term of the pair (i, j) has in common with that of (j, i).
#ifndef TD_TRANSFORM_PAIRS_LIKENESS_H
#define TD_TRANSFORM_PAIRS_LIKENESS_H

#include "ir/ir.h"

// A nest, and one in its body with the same extent. Only pairs of different steps are considered.
typedef struct {
    Algebra *algebra;
    const Instr *outer, *inner;
    Map compared;
} Pairs;

typedef enum {
    UNLIKE,
    SAME,
    NEGATED, // But for the sign of a zero.
} Likeness;

// What becomes of the scalar when the two axes change places.
Likeness pairs_likeness(Pairs *pairs, const Value *value);

// Sees through the branches and selections that only test whether the axes are equal.
const Value *pairs_apart(const Pairs *pairs, const Value *value);

#endif

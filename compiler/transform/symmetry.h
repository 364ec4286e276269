// A product such as `x.T @ x`, or a table of distances, is its own transpose, so half of it need
// not be computed.
#ifndef TD_TRANSFORM_SYMMETRY_H
#define TD_TRANSFORM_SYMMETRY_H

#include "ir/contraction.h"
#include "ir/rewrite.h"

// Whether it is so, with terms enough to repay the mirroring.
bool symmetry_pays(Algebra *a, const Contraction *found);

// How many rows are mirrored: all of them, or none where open sizes turn out too small.
const Index *symmetry_rows(Rewriter *r, const Contraction *found);

// The contraction's result, from totals of which only the diagonal and those above it are set.
Value *symmetry_mirror(Rewriter *r, const Contraction *found, Value *upper);

#endif

// A convolution's input is often made just for it, by padding. Each tile can then make the part
// that its windows cover, which stays in the cache, and the whole is never stored.
#ifndef TD_TRANSFORM_TILE_WINDOWS_H
#define TD_TRANSFORM_TILE_WINDOWS_H

#include "ir/contraction.h"
#include "ir/uses.h"
#include "transform/tiles.h"

// Part of the tensor that the right operand reads, and where in the whole it starts.
typedef struct {
    Value *tensor;
    const Index *corner[MAX_RANK];
} Covered;

// Whether that tensor is large, cheap to make, and read by nothing else. It does not depend on the
// tiles.
bool windows_make_own_input(const Uses *uses, const Contraction *found);

// For the current tile. With `keeps_rows`, the last axis is whole.
Covered windows_cover(Tiles *t, const Contraction *found, bool keeps_rows);

// The right operand, for the axes as they are bound.
Value *windows_read(Rewriter *r, const Contraction *found, const Covered *covered);

#endif

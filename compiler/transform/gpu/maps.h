// The maps that a GPU kernel starts with, which passes open anew to build something else inside.
#ifndef TD_TRANSFORM_GPU_MAPS_H
#define TD_TRANSFORM_GPU_MAPS_H

#include "ir/rewrite.h"

// Each holds only light work beside the next, and together they form a box.
typedef struct {
    const Instr *nests[MAX_RANK];
    int count;
} Maps;

// Those from `root` inwards; none unless it is a kernel that only collects, and can run.
Maps maps_of_kernel(Algebra *a, const Instr *root);
static inline const Block *maps_body(const Maps *maps) {
    return maps->nests[maps->count - 1]->blocks[0];
}

// Forgets all that is inside the first, and opens them. rewrite_slice then copies what is needed.
Grid maps_open(Rewriter *r, const Maps *maps);
ValueList maps_close(Builder *b, const Grid *grid, ValueList elements);

// The part of `tensor` at the grid's axes, which are its first.
Value *row_at(Builder *b, Value *tensor, const Grid *grid);

#endif

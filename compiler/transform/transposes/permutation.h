// A map that reads a tensor with its axes in another order, and a tile for it that
// is long runs in both the source and the result, over as many axes as that takes. The tile counts
// as a matrix, whose rows are the source's fastest axes.
#ifndef TD_TRANSFORM_TRANSPOSES_PERMUTATION_H
#define TD_TRANSFORM_TRANSPOSES_PERMUTATION_H

#include "transform/maps.h"

// Positions among the maps, the fastest first.
typedef struct {
    int at[MAX_RANK], count;
} Order;

// How a tensor lies. `order` has the axes along which it goes on without a gap.
typedef struct {
    int64_t strides[MAX_RANK];
    Order order;
} Lie;

typedef struct {
    Algebra *algebra;
    Maps maps;
    ValueList open; // The sizes for which `extents` and the strides have stand-ins.
    int64_t extents[MAX_RANK], tile[MAX_RANK];
    ValueList reads; // The elements that come from tensors which lie as `source` does.
    Lie source, result;
    int row_axes; // How many of the source's order make a row of the matrix.
    bool copies;  // The matrix must first be copied into scratch.
    bool turns;   // It is then transposed into scratch, and not as the result is made.
} Permutation;

bool permutation_find(Algebra *a, const Instr *root, Permutation *p);

// The axes along a row of the matrix, or those down a column. Any of a single step is left out.
Order permutation_side(const Permutation *p, bool is_row);

#endif

// The part of a product's result that lives in registers, and what products cost with it.
#ifndef TD_IR_REGISTER_TILE_H
#define TD_IR_REGISTER_TILE_H

#include "ir/contraction.h"

typedef struct {
    int rows, vectors;
} RegisterTile;

// The quickest for a result of so many rows and vectors. If `must_fill`, it is no wider than that.
RegisterTile register_tile_for(const Contraction *found, int registers, double rows, double vectors,
                               bool must_fill);

// For each term of such a result, in multiply-adds of a vector.
double register_tile_work(RegisterTile tile, double rows, double vectors);

#endif

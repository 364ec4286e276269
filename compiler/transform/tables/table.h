// A contraction whose result is only reduced, and what `fold tiles` does with one tile of it.
#ifndef TD_TRANSFORM_TABLES_TABLE_H
#define TD_TRANSFORM_TABLES_TABLE_H

#include "ir/contraction.h"
#include "transform/tiles.h"

typedef struct Table Table;

// A reduction along one axis of a table, directly inside a nest over the other.
typedef struct {
    Table *table;
    const Instr *nest, *outer;
    int axis;
    ValueList partials; // New tensors, whose axes are the other axis and the tile, in either order.
    ValueList mirrored; // Likewise from the tiles' transposes, if the table is symmetric.
} Fold;

struct Table {
    Contraction found;
    const Instr *anchor; // The first of the folds' outer nests. The tiles are made ahead of it.
    VEC(Fold *) folds;
    int major;         // The axis whose tiles are outermost: the longer, so that it is read once.
    bool is_symmetric; // Its totals are, whatever is then made of them.
};

static inline const Value *table_value(const Table *t) {
    return t->found.maps[0]->results.items[0];
}

// The contraction's totals for the current tile.
Value *table_make_tile(Tiles *tiles, const Table *t);

// Runs the fold along one axis of the tile. That is its own, unless the tile stands for its
// transpose. Gives a vector for each partial value, padded to `length` unless that is NULL.
ValueList table_fold_tile(Tiles *tiles, Value *totals, const Fold *fold, int axis,
                          const Index *length);

// symmetric.c. Makes half of the tiles, and sets each fold's partials, with the tile first.
void symmetric_run_tiles(Rewriter *r, const Table *t);

#endif

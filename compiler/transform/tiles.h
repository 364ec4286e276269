// Cuts maps that lie one inside the other into tiles, which are joined to form the result.
#ifndef TD_TRANSFORM_TILES_H
#define TD_TRANSFORM_TILES_H

#include "transform/chunks.h"

typedef struct {
    Rewriter *r;
    const Instr *const *maps; // Outermost first.
    int count;
    Chunks chunks[MAX_RANK]; // For each map; `nest` is NULL if its axis is not cut.
} Tiles;

// Cut outer maps first. What is built next is inside the tile.
void tiles_cut(Tiles *t, int position, const Index *rows);

// Opens a nest for each of the old ones, over the current tile, and binds the old axes. `axes` gets
// the new axes. The nests are stored, and stay in the tile.
void tiles_open(Tiles *t, const Instr *const *old, int count, Instr **nests, const Index **axes);
Value *tiles_close(Tiles *t, Instr **nests, int count, Value *value, Combine how);

// The tile of the maps themselves, in which each of `replaced` is read from the scratch tensor
// beside it in `scratch`. A scratch tensor has either all the tile's axes, or its first and last.
Value *tiles_finish(Tiles *t, ValueList replaced, ValueList scratch);

// Joins the tiles, and binds the outermost map's result.
void tiles_end(Tiles *t, Value *tile);

#endif

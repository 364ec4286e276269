// Chooses the size of a contraction's tiles, from the cache and the threads.
#ifndef TD_TRANSFORM_TILING_H
#define TD_TRANSFORM_TILING_H

#include "ir/convolution.h"
#include "transform/tile_windows.h"

enum { WIDEST_VECTOR = 16, MOST_ODD_COLUMNS = 4 };
enum { FEW_TILE_TERMS = 96 }; // With no more, threads had better not write to the same rows.

// The M or the N axes.
typedef struct {
    const Instr *const *nests;
    int count, multiple;
    Value *operand;
    double size, tile, most; // Of the whole group, of a tile, and of the largest good tile.
    double row, gap;         // A plane is cut into whole rows, each of which may end in a gap.
    double period;           // Tiles start afresh after so many, at each step of an outer axis.
    double preparing;        // What reading an element of the operand costs, in multiply-adds.
} Group;

typedef struct {
    Rewriter *r;
    Contraction found;
    Group groups[2];
    Tiles tiles;
    int threads;
    double outer;               // Steps of the nests around it.
    const Index *pitch;         // If set, the gaps between a plane's rows are computed too.
    int odd_columns;            // See WholeProduct.
    bool has_separate_matrices; // The left operand is a batch of them, and a tile keeps to one.
    bool is_streamed;           // See WholeProduct.
    bool is_symmetric;          // See symmetry.h.
    bool has_filter_lanes;      // See filter_lanes.h.
    Convolution conv;           // If so.
    Covered covered;            // Its tensor is NULL unless the tile makes its windows' input.
} Tiling;

// Fills in the groups, the pitch and the odd columns, from `r` and `found`.
void tiling_choose(Tiling *t);

// The rows of all its bands, if it has been cut into some.
double tiling_whole_rows(const Contraction *found);

int tiling_lanes(const Tiling *t);

// Whether the product can read the group's operand where it lies.
bool tiling_is_in_memory(const Tiling *t, const Group *group);

// How many steps of one of the group's axes a tile takes.
const Index *tiling_rows(Tiling *t, const Group *group, int axis);

// tiling_open.c. Whether the group is just one axis of open extent; and the rows of such an axis.
bool tiling_is_open(const Group *group);
const Index *tiling_open_rows(const Tiling *t, const Group *group, const Index *extent);

// tiling_time.c. How many tiles the group has, and how long the threads take, in multiply-adds.
double tiling_count(const Group *group);
double tiling_time(const Tiling *t);

#endif

// A loop that steps grids: its body is a series of stages, each of which sets a box of a grid from
// elements that lie near by.
#ifndef TD_TRANSFORM_WINDOWS_STENCIL_H
#define TD_TRANSFORM_WINDOWS_STENCIL_H

#include "ir/ir.h"

enum { ROWS, COLUMNS };
enum { WIDEST_REACH = 4, SHORTEST_GRID_SIDE = 32 };

// How far before and after its own place something reads.
typedef struct {
    int64_t before, after;
} Reach;

typedef struct {
    const Instr *nest; // NULL if the stage sets a single row or column.
    const Index *first, *extent;
    int64_t border; // All but so many first and last steps read the same neighbours.
    Reach reach;
} StageAxis;

// Maps that make new grids, or an update that can run in place.
typedef struct {
    const Instr *instr;
    const Instr *write; // The update's.
    // The light work ahead of it: that which needs no grid, and then its own, which has left it.
    InstrList shared, own;
    StageAxis axes[2];
    ValueList elements; // One for each result.
} Stage;

typedef struct {
    const Instr *loop;
    VEC(Stage) stages;
    // What the stages read and set: the carried grids, the results of maps, and from `changing` on
    // the tensors from outside whose elements differ by column.
    ValueList grids;
    Map heirs; // For a map's result that takes over a dead grid, and so is none itself: that grid.
    int changing;
    DType dtype;           // Of all the grids, but that one from outside may be a mask.
    const Index *sizes[2]; // The largest of the grids'.
    bool wraps[2];         // Whether a stage reads across the ends.
    Reach reach[2];        // Of a whole step.
} Stencil;

// All that it finds holds where both sizes are at least SHORTEST_GRID_SIDE. Between their borders,
// the stages then treat all columns alike.
bool stencil_find(Algebra *a, const Instr *loop, Stencil *s);

// The position in `grids` of the one whose memory the tensor has, or -1.
int stencil_grid(const Stencil *s, const Value *tensor);

// As instr_any, for all the stage's own work.
bool stage_any(const Stage *stage, bool (*holds)(const void *data, const Instr *instr),
               const void *data);

#endif

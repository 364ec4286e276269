// Finds the scatters on a GPU whose writes may collide.
#ifndef TD_TRANSFORM_GPU_SCATTER_H
#define TD_TRANSFORM_GPU_SCATTER_H

#include "transform/maps.h"

// The last of the maps run along the target's last axes. The others, `picks`, choose its row.
typedef struct {
    Maps maps, picks;
    const Instr *write;
    int row_rank; // How many subscripts name the row.
} Scatter;

// False unless it is an update that a thread would have to take many steps of in turn.
bool scatter_may_collide(Algebra *a, const Instr *update, Scatter *s);

// Opens its maps anew, and copies all that is in them but for the write.
Grid scatter_open(Rewriter *r, const Scatter *s);

#endif

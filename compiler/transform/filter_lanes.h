// Which convolutions take their filters in the lanes, and where their input is known to be zero.
#ifndef TD_TRANSFORM_FILTER_LANES_H
#define TD_TRANSFORM_FILTER_LANES_H

#include "ir/contraction.h"
#include "ir/rewrite.h"

// How many filters a tile's must be a multiple of, or 0 if the product is better left as it is. It
// does not depend on the threads.
int filter_lanes_multiple(const Function *f, const Contraction *found);

// For the tile whose new nests are open, and bound to the old ones.
MarginList filter_lanes_margins(Rewriter *r, const Contraction *found, Instr *const *maps,
                              Instr *const *sums);

#endif

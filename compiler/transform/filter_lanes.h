// Which convolutions are computed with their filters in the lanes.
#ifndef TD_TRANSFORM_FILTER_LANES_H
#define TD_TRANSFORM_FILTER_LANES_H

#include "ir/convolution.h"

// It does not depend on the threads.
bool filter_lanes_suit(const Function *f, const Contraction *found, Convolution *conv);

// What the filters of a tile must then be a multiple of.
int filter_lanes_multiple(const Function *f, const Contraction *found, const Convolution *conv);

#endif

// Which tensors are small enough for a loop or a branch to carry as scalars.
#ifndef TD_TRANSFORM_LOOPS_UNPACK_SMALL_H
#define TD_TRANSFORM_LOOPS_UNPACK_SMALL_H

#include "ir/ir.h"

enum { MOST_COMPONENTS = 12 };

// How many elements the axes from `first` on hold, or 0 if they may be too many.
int count_components(Type type, int first);

#endif

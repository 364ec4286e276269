// What `turn tensors` would gain by, for the pass that prepares its way.
#ifndef TD_TRANSFORM_COLUMNS_TURN_TENSORS_H
#define TD_TRANSFORM_COLUMNS_TURN_TENSORS_H

#include "ir/uses.h"

// Whether its readers, and theirs, would rather that `axis` came last.
bool tensor_is_read_turned(const Uses *uses, const Value *tensor, int axis);

#endif

// The interior of a nest: the steps at which no subscript is clamped or wraps around, no window is
// cut short, and no test of an element's place changes its answer.
#ifndef TD_TRANSFORM_WINDOWS_INTERIOR_H
#define TD_TRANSFORM_WINDOWS_INTERIOR_H

#include "ir/rewrite.h"

// Conditions that are linear in the nest's axis, and each >= 0 there. With none it has no border.
IndexList interior_find(Algebra *a, const Instr *nest);

// A condition that is linear in the old nest's axis, as a linear one on the new `position` of any
// of its steps' `count` channels.
const Index *condition_on_channels(Rewriter *r, const Instr *old, const Index *condition,
                                   const Index *position, int64_t count);

#endif

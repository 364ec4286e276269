// Copies a step with its short loops and nests written out. Every subscript of a small tensor is
// then a constant, and every element a scalar.
//
// Whether that works shows only on the way. An attempt that fails is left unfinished, and so never
// joins the function.
#ifndef TD_TRANSFORM_LOOPS_SCALARS_H
#define TD_TRANSFORM_LOOPS_SCALARS_H

#include "ir/rewrite.h"

enum { MOST_STEPS_AS_SCALARS = 16 };

// -1 unless it is small.
int64_t small_element_count(Type type);

// Both give values with the small tensors put together again, or nothing if the attempt fails or
// makes more than `most_code`. The first fills the open copy of a nest, all of whose own tensors
// must be small, and gives what it yields. The second copies a loop, and gives its results.
ValueList nest_step_as_scalars(Rewriter *r, const Instr *nest, int most_code);
ValueList loop_as_scalars(Rewriter *r, const Instr *loop, int most_code);

#endif

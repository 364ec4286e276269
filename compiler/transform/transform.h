// The passes over the tensor IR. Each returns a new function with the same parameters and results.
#ifndef TD_TRANSFORM_TRANSFORM_H
#define TD_TRANSFORM_TRANSFORM_H

#include "ir/ir.h"

// Replaces size parameters by constants. `sizes` has an entry for each parameter; a negative one
// leaves it as it is.
Function *specialise(const Function *f, const int64_t *sizes);

typedef struct {
    const char *name;
    Function *(*run)(const Function *f);
} Pass;

// What follows specialisation, in order.
extern const Pass transform_passes[];
extern const int transform_pass_count;

#endif

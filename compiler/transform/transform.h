// The passes over the tensor IR. Each returns a new function with the same parameters and results.
#ifndef TD_TRANSFORM_TRANSFORM_H
#define TD_TRANSFORM_TRANSFORM_H

#include "ir/ir.h"

// Replaces size parameters by constants. `sizes` has an entry for each parameter; a negative one
// leaves it as it is.
Function *specialise(const Function *f, const int64_t *sizes);

// For calls in which each of those sizes lies between 1 and `most`.
Function *specialise_batch(const Function *f, const bool *is_batch, int64_t most);

// A product with so few rows is not packed.
enum { MOST_THIN_ROWS = 12 };

typedef struct {
    const char *name;
    Function *(*run)(const Function *f);
} Pass;

// What follows specialisation, in order.
extern const Pass transform_passes[];
extern const int transform_pass_count;

#endif

// A variance down columns passes over its data twice: for the means, and for the squares of the
// deviations from those. These take the second sum in one pass, a band of rows at a time.
#ifndef TD_TRANSFORM_COLUMNS_DEVIATIONS_H
#define TD_TRANSFORM_COLUMNS_DEVIATIONS_H

#include "ir/rewrite.h"

// If the reduction, which lies in the maps from `root` inwards, is such a sum, gives that of the
// means. Otherwise NULL.
const Instr *first_pass_of_variance(Algebra *a, const Instr *root, const Instr *reduction);

// Binds the results of `root`. A band has so many rows, a new index, and at most TALLEST_MEASURED.
enum { TALLEST_MEASURED = 512 };
void measure_bands(Rewriter *r, const Instr *root, const Instr *reduction, const Index *height);

#endif

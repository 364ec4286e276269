#ifndef TD_TRANSFORM_SPLIT_SCANS_H
#define TD_TRANSFORM_SPLIT_SCANS_H

#include "ir/rewrite.h"

// Copies a nest that makes one scan as nests whose chunks can run side by side.
void scan_in_chunks(Rewriter *r, const Instr *scan);

#endif

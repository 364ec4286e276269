// Recognises a nest that walks down the columns of a tensor, inside a map across them.
#ifndef TD_TRANSFORM_COLUMNS_WALK_H
#define TD_TRANSFORM_COLUMNS_WALK_H

#include "ir/ir.h"

enum { BAND_ROWS = 32, CACHED_ELEMENTS = 1 << 16 };

typedef struct {
    Algebra *algebra;
    const Instr *columns, *reduction;
} Walk;

// For instr_any, with a Walk. The second asks for rows that no other step of the nest around the
// columns reads.
bool reads_down_columns(const void *data, const Instr *instr);
bool reads_own_columns(const void *data, const Instr *instr);

#endif

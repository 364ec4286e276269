// Two maps whose reads lie different ways, as in `a + b.T`, and that are light enough to be made a
// square at a time in registers.
#ifndef TD_IR_SQUARES_H
#define TD_IR_SQUARES_H

#include "ir/ir.h"

typedef struct {
    const Instr *rows, *columns;
    InstrList turned;     // The reads that are contiguous from row to row, and jump along one.
    DType dtype;          // The first one's. All are as wide.
    bool source_collides; // Its rows evict one another.
} Squares;

// `columns` lies inside `rows`, with nothing but maps in between.
bool squares_match(Algebra *a, const Instr *rows, const Instr *columns, Squares *found);

#endif

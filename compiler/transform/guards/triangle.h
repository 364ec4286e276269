// Tables whose later columns a mask on the axes hides, as it hides the future from causal
// attention.
#ifndef TD_TRANSFORM_GUARDS_TRIANGLE_H
#define TD_TRANSFORM_GUARDS_TRIANGLE_H

#include "ir/ir.h"

// A choice, inside a map over columns, that gives one value in every column from `first` on.
typedef struct {
    const Index *first;
    const Value *filler;
} Hidden;

// False unless `choice` is a `select` or a branch of that kind.
bool hidden_columns_find(Algebra *a, const Instr *choice, const Instr *columns, Hidden *hidden);

// Whether the nest's steps are rows that hide ever fewer of their columns behind 0 or -inf.
bool nest_makes_triangle(Algebra *a, const Instr *rows);

#endif

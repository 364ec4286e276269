// Tables whose later columns a mask on the axes hides, as it hides the future from causal
// attention.
#ifndef TD_TRANSFORM_GUARDS_TRIANGLE_H
#define TD_TRANSFORM_GUARDS_TRIANGLE_H

#include "ir/ir.h"

enum { FAR_BELOW = -4000 }; // Many write such a number for -inf. In f64, 2 to half of it is 0.

// A choice, inside a map over columns, that gives one value in every column from `first` on.
typedef struct {
    const Index *first;
    const Value *filler;
    const Value *shown; // The other choice, if the first column is sure to take that; or NULL.
} Hidden;

// False unless `choice` is a `select` or a branch of that kind.
bool hidden_columns_find(Algebra *a, const Instr *choice, const Instr *columns, Hidden *hidden);

// Whether the nest's steps are rows that hide ever fewer of their columns behind 0, or a number
// that is far below it.
bool nest_makes_triangle(Algebra *a, const Instr *rows);

#endif

// The tensors of which each step of a nest reads a short run of its own, and their transposition
// into scratch. Neighbouring steps then read neighbouring elements.
#ifndef TD_TRANSFORM_ROWS_TABLES_H
#define TD_TRANSFORM_ROWS_TABLES_H

#include "ir/rewrite.h"

typedef struct {
    const Value *tensor;
    const Index *origin, *length; // The position at which a row's run starts, and its elements.
    Value *columns;               // The scratch, once it is made.
} Table;

typedef struct {
    Algebra *algebra;
    const Instr *rows;
    VEC(Table) list;
    const Index *first; // The row at which the scratch starts.
} Tables;

// False if there are none, if they overlap as a stencil's do, or if an inner nest would still
// gather from some other tensor.
bool tables_find(Algebra *a, const Instr *rows, Tables *tables);

// Makes the scratch for `count` rows from `first` on, which are new indices.
void tables_turn(Rewriter *r, Tables *tables, const Index *first, const Index *count);

// Binds an old read to the scratch. False if it is not of a table.
bool tables_read(Rewriter *r, const Tables *tables, const Instr *read);

// The reverse of turning: a tensor of rows, from one in which they lie along the last axis.
Value *rows_of_columns(Builder *b, Value *columns, Type row);

#endif

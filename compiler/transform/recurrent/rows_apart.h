// Finds the loops through which the rows of a batch keep to themselves.
#ifndef TD_TRANSFORM_RECURRENT_ROWS_APART_H
#define TD_TRANSFORM_RECURRENT_ROWS_APART_H

#include "ir/rewrite.h"
#include "ir/uses.h"

typedef struct {
    const Uses *uses;
    const Instr *loop;
    const Index *rows;
    Map axes; // For each tensor that is divided among the rows, which axis they lie along.
} RowsApart;

bool rows_apart_find(const Uses *uses, const Instr *loop, RowsApart *s);

// -1 if each row needs all of it.
int row_axis(const RowsApart *s, const Value *tensor);

// The nest over the rows that is `instr` or holds it, or NULL.
const Instr *rows_around(const RowsApart *s, const Instr *instr);

// Whether the size of some row's work is open. The second tells that the weights are no measure of
// all that work, but for that on vectors.
bool rows_have_open_sizes(const RowsApart *s);
bool rows_outgrow_weights(const RowsApart *s);

// These copy the loop, and an update in its body, for some of the rows. `own` gives their part of a
// whole tensor. `visit` is offered the body's instructions, and has `s` as its pass.
typedef Value *(*OwnPart)(Rewriter *r, const RowsApart *s, const Value *old, int axis);
ValueList rows_copy_loop(Rewriter *r, RowsApart *s, OwnPart own, RewriteVisit visit);
void rows_copy_update(Rewriter *r, const RowsApart *s, OwnPart own, const Instr *old);

#endif

// Cuts a reduction into chunks, whose partial results are then reduced in turn.
#ifndef TD_TRANSFORM_CHUNKS_H
#define TD_TRANSFORM_CHUNKS_H

#include "ir/rewrite.h"

// A nest over the chunks of an axis, and the steps that its current chunk covers.
typedef struct {
    Instr *nest;
    const Index *rows, *total;
    const Index *first, *count;
    const Index *stride; // Between the steps that chunks_reduce folds, or NULL for 1.
    bool lies_last;      // Whether what it stacks has its steps along the last axis.
} Chunks;

// `total` and `rows` are new indices, and `rows` is positive.
Chunks chunks_begin(Builder *b, const Index *total, const Index *rows);

// Copies the old nest for the steps of the current chunk. Gives a partial value for each result,
// and after those the extreme value behind each argmin or argmax.
ValueList chunks_reduce(Rewriter *r, const Chunks *chunks, const Instr *old);

// Binds the old nest's reduced results. `partials` are tensors of the values above, whose first
// axis is the chunk; `columns` has their other subscripts.
void chunks_finish(Rewriter *r, const Instr *old, ValueList partials, const Grid *columns);

// The same where the chunk is any `axis`. `at` has the other subscripts, and room for that one.
void chunks_finish_along(Rewriter *r, const Instr *old, ValueList partials, const Index **at,
                         int axis);

// Yields the partial values of the old nest's results from the chunk. Whatever it collects is
// joined.
void chunks_yield(Builder *b, const Chunks *chunks, const Instr *old, ValueList partials);

// Runs the old nests on the current chunk, ends the chunks' nest and binds the old results. Gives
// all of that nest's results. Meanwhile chunks_read gives an old read of what one of them made.
ValueList chunks_end_with(Rewriter *r, const Chunks *chunks, InstrList nests);
Value *chunks_read(Rewriter *r, const Instr *read);

#endif

// What the files of `run wavefronts` share. wavefront.c describes the whole.
#ifndef TD_TRANSFORM_WINDOWS_WAVEFRONT_H
#define TD_TRANSFORM_WINDOWS_WAVEFRONT_H

#include "ir/rewrite.h"
#include "transform/windows/stencil.h"

enum { RING_ROWS = 64, FRONT_ROWS = 4, JAMMED_VECTORS = 2 };

// wavefront_plan.c. What is settled when compiling.
typedef struct {
    Stencil stencil;
    int64_t lanes, halo;
    int64_t lag;          // How many rows a step moves back.
    int64_t most_steps;   // Of one pass over the grids.
    int64_t most_columns; // That a strip owns.
    IndexList bounds;     // It may run, and is worth it, where all these are >= 0.
} Wavefront;

bool wavefront_plan(const Function *f, const Instr *loop, Wavefront *w);
int64_t stage_lag(const Stencil *s, int position); // Behind the stage before it, in rows.

// How the work is cut up. It follows from sizes that may be open, so these are new indices.
typedef struct {
    const Index *sizes[2];
    const Index *counts[2], *owned[2]; // How many tasks there are along each axis, and their share.
    const Index *vectors;              // In a strip's row.
    const Index *total, *passes, *steps; // The loop's steps; and those of each pass but the last.
} Cuts;

Cuts wavefront_cuts(Rewriter *r, const Wavefront *w);

// The places from `first` up to `end`. Along an axis that wraps they go on beyond both its ends.
typedef struct {
    const Index *first, *end;
} Interval;

// One task's part of the grids, in one pass.
typedef struct {
    Rewriter *r;
    const Wavefront *plan;
    const Stencil *stencil;
    Cuts cuts;
    Block *task;
    Interval owned[2];
    const Index *first_step, *steps;

    // Between passes the carried grids lie in one tensor, each below the last and each as large as
    // the largest. The first pass may read `borrowed` instead, a lone grid that needs no copy.
    Value *stacked, *borrowed, *is_first;
    Instr *next_stacked; // An update.

    // Column `first_column + lane * cuts.vectors + v` lies in that lane of a row's vector `v`.
    // Before and after those are `halo` more, which repeat their neighbours from the next lanes.
    const Index *first_column;
    Value *ring;         // By row modulo RING_ROWS, slot and element.
    const Index **slots; // For each grid, where it is just now.
} Strip;

// wavefront_ring.c.
const Index *strip_width(const Strip *s);
const Index *strip_true_row(const Strip *s, const Index *row); // Within the grid.
Value *interval_holds(Builder *b, Interval interval, const Index *at);

// An element's `place` is its position in a row of the ring, as if that had no halo.
Value *ring_new(const Strip *s);
Value *ring_read(const Strip *s, const Index *row, int grid, const Index *place);

// Between these, nothing may read an element that has been written.
Instr *ring_begin_update(const Strip *s);
void ring_write(const Strip *s, Instr *update, const Index *row, int grid, const Index *place,
                Value *element);
void ring_end_update(Strip *s, Instr *update);

// A loop that carries the ring; and a branch, in which both sides begin with the same ring.
Instr *ring_begin_loop(Strip *s, const Index *steps);
void ring_end_loop(Strip *s, Instr *loop);

typedef struct {
    Instr *instr;
    Value *other_ring;
} RingBranch;
RingBranch ring_begin_if(const Strip *s, Value *condition);
void ring_else(Strip *s, RingBranch *branch);
void ring_end_if(Strip *s, RingBranch branch);

void ring_fill_halos(Strip *s, const Index *first_row, int64_t rows, int grid);

// wavefront_rows.c. Rows come into the ring, and those that the strip owns go to `next_stacked`.
const Index *stacked_row(const Strip *s, int grid, const Index *row);
void strip_load_row(Strip *s, const Index *row);
void strip_store_row(const Strip *s, const Index *row);

// Asks for this step's share of the next fronts to be loaded and stored, which start at those rows.
void strip_prefetch(Strip *s, const Index *step, const Index *loaded, const Index *stored);

// wavefront_stage.c. Runs the stage on those of a front's rows, from `row` on, that are wanted.
void stage_run(Strip *s, const Stage *stage, const Index *row, Interval wanted);

#endif

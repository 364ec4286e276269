// A nest while it is being lowered to loops, for lower_nest.c, edges.c and tails.c.
#ifndef TD_SCHEDULE_LOOP_H
#define TD_SCHEDULE_LOOP_H

#include "schedule/lower.h"

// The state behind one result.
typedef struct {
    Accumulator whole, rest; // For the two loops of a segment.
    Accumulator total;       // Of the finished blocks.
    Step *outcome;           // The result so far, or NULL if it is not made in blocks.
} Running;

typedef struct {
    Lowering *l;
    const Plan *plan;
    const Instr *nest; // The innermost.
    int width;
    int parts; // As in a Range, but at least 1.
    Step *part;
    bool has_whole, has_rest, is_backward;
    int rest_lanes;
    Step *fresh;   // If set, the only lanes of this step that a reduction has still to take.
    int64_t block; // Steps, or 0 if there are no blocks.
    Step *block_start;
    Place *places; // For each result, where one step's part of it goes.
    Running *running;
} Loop;

// lower_nest.c. One step, in the current lanes; a loop of whole steps, or of what they leave over;
// and both of those loops.
void loop_run_step(Loop *loop, Step *at, bool is_rest);
void loop_run_lanes(Loop *loop, Step *start, Step *end, bool is_rest);
void loop_run_segment(Loop *loop, Range range);

// edges.c.
bool loop_has_edges(const Loop *loop);
void loop_run_with_edges(Loop *loop, Range range);
void loop_run_either_side(Loop *loop, Range range); // A segment of a plan with a `plain_side`.
void loop_run_one_by_one(Loop *loop, Step *start, Step *end);
void loop_release_guards(Loop *loop); // Forgets the values that a segment gave them.

// tails.c. For the steps of a range from `first_left` on, if the plan has `unmasked_lanes`.
int loop_unmasked_lanes(const Loop *loop);
void loop_run_unmasked(Loop *loop, Range range, Step *first_left);
bool loop_is_repeatable_map(const Loop *loop); // Whether a step may be taken twice.
// Whether a map over that range can do without masks, by taking some steps twice. If so, the second
// runs a part of it, with a last vector that moves back to end there.
bool loop_may_overlap(const Loop *loop, Step *start, Step *end);
void loop_run_overlapping(Loop *loop, Step *start, Step *end, int lanes);
// Whether it is a light loop along rows of open length. If so, the second runs what is left of one.
bool loop_has_open_rows(const Loop *loop);
void loop_run_open_rest(Loop *loop, Range range, Step *first_left);

#endif

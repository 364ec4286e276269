// The maps that a kernel starts with, which passes open anew to build something else inside.
#ifndef TD_TRANSFORM_MAPS_H
#define TD_TRANSFORM_MAPS_H

#include "ir/rewrite.h"

// Each holds only light work beside the next, and together they form a box.
typedef struct {
    const Instr *nests[MAX_RANK];
    int count;
} Maps;

// Those from `root` inwards. The second gives none unless it is a kernel that a GPU can run.
Maps maps_from(const Instr *root);
Maps maps_of_kernel(Algebra *a, const Instr *root);

// One for each axis of the single result, or else none. No pass has yet given them a layout.
Maps maps_of_tensor(const Instr *root);

static inline const Block *maps_body(const Maps *maps) {
    return maps->nests[maps->count - 1]->blocks[0];
}

// Forgets all that is inside the first, and opens them. rewrite_slice then copies what is needed.
Grid maps_open(Rewriter *r, const Maps *maps);
ValueList maps_close(Builder *b, const Grid *grid, ValueList elements);

// Copies all that they hold but one another, once their axes are bound. Gives an element for each
// of the first one's results.
ValueList maps_copy_elements(Rewriter *r, const Maps *maps);

// Whether something in the instruction needs their own axes, and not just the number of the step.
bool maps_are_told_apart(Algebra *a, const Maps *maps, const Instr *instr);

// Whether one map can take the steps of them all, with reads that move evenly. The second makes
// that map, and reshapes its results.
bool maps_can_join(Algebra *a, const Maps *maps);
void maps_join(Rewriter *r, const Maps *maps);

// The same for runs of them. `lengths` has each run's at the position of its first map.
void maps_join_runs(Rewriter *r, const Maps *maps, const int *lengths);

// Makes the maps anew for each part of their body that is not light, so that it is done for all
// their steps at once. `lift` gives a part's results for all steps, and may use maps_for_all_steps.
typedef struct {
    const Maps *maps;
    ValueList old, stored; // The results of the parts so far, and the tensor that holds each.
    const Instr *loop;     // If set, the old loop whose body the parts are in,
    Value *step;           // and where that stands.
} Lifted;
typedef ValueList (*Lifter)(Rewriter *r, const Lifted *lifted, const Instr *part);
void maps_take_apart(Rewriter *r, const Maps *maps, Lifter lift);
void maps_lift_block(Rewriter *r, Lifted *lifted, const Block *block, Lifter lift);
ValueList maps_for_all_steps(Rewriter *r, const Lifted *lifted, ValueList wanted);
Grid maps_enter(Rewriter *r, const Lifted *lifted); // As maps_open, with the parts so far bound.
Value *lifted_tensor(const Lifted *lifted, const Value *old); // NULL if it is no part's result.

#endif

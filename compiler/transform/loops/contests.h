// A *contest* is some scalars that a loop's steps set together, or else leave alone, as in
// `if x[i] < best { best = x[i]; at = i }` or `if x[i] > 0 { last = i }`. Only the step that wins
// it need be run: reductions find that one.
#ifndef TD_TRANSFORM_LOOPS_CONTESTS_H
#define TD_TRANSFORM_LOOPS_CONTESTS_H

#include "ir/rewrite.h"

typedef struct {
    VEC(int) members; // Their positions among the carried values.
    int key;          // The member that a step must beat, or -1.
    bool grows;       // The largest key wins, and not the least.
    // If the last of equals wins: the one condition that sets the members, and whether by holding.
    const Value *condition;
    bool truth;
} Contest;

typedef struct {
    VEC(Contest) all;
    bool *is_member; // For each carried value. Nothing else in the loop depends on those.
} Contests;

Contests contests_find(Algebra *a, const Instr *loop);

// Runs one step of the loop from the `carried` values, and gives the next ones.
typedef ValueList StepRunner(Rewriter *r, const Index *step, ValueList carried);

// Binds the loop's results for the members.
void contest_decide(Rewriter *r, const Instr *loop, const Contest *contest, StepRunner *run);

#endif

// How each nest runs: which nests collapse into one loop, and which loop gets the lanes.
#ifndef TD_SCHEDULE_PLAN_H
#define TD_SCHEDULE_PLAN_H

#include "ir/ir.h"
#include "schedule/schedule.h"

typedef struct Item Item;
typedef struct Plan Plan;

// One loop. Where several nests walk memory evenly, `axis` runs through all their steps and their
// other axes stay at 0.
struct Plan {
    const Instr *nests[MAX_RANK];
    int count;
    Value *axis;
    const Index *extent;
    double cycles; // An estimate for the whole loop.
    // If set, what is made as item.h says: the whole result, or that of the steps in the lanes.
    const Item *own_item, *step_item;

    // The rest holds only if `lanes` is above 1.
    int lanes, unroll;
    int tail_lanes; // For the steps left over: `lanes` at most, and 1 if they run one by one.
    // If not 0, those steps instead take unmasked vectors of up to so many lanes. See tails.c.
    int unmasked_lanes;
    bool waits_for_divider;
    bool has_large_scratch;
    bool updates_scratch; // Each lane has tensors that loops and updates work on.
    Map varying; // The values that differ between lanes; also the loops that lanes leave apart.
    // Conditions that are linear in the axis. The loop is cut where they change, so that they are
    // the same in every lane.
    ValueList guards;
    // If it is a map whose guards all change near its ends, so many first and last steps run one by
    // one, and the guards are constants in between.
    bool has_borders;
    int64_t borders[2];
    // If set, the same loop with its guards left to masks. Its first and last vector then take the
    // borders in.
    const Plan *at_ends;
    // If set, the side of a branch on the guards that cannot have lanes. Where it is taken, the
    // steps run as a plain loop's do.
    const Block *plain_side;
};

typedef struct {
    Algebra *algebra;
    const Machine *machine;
    Map plans, items; // By nest.
} Planner;

static inline const Instr *plan_innermost(const Plan *plan) { return plan->nests[plan->count - 1]; }

// The fastest plan for a nest that is not inside a vectorised loop.
const Plan *plan_nest(Planner *planner, const Instr *nest);

// As instr_cycles, but with the guesses that plans make at open sizes.
double plan_plain_cycles(const Instr *instr);

// Plans for a plain loop: over the nest alone, and over as many nests as collapse.
Plan plan_single(const Instr *nest);
Plan plan_without_lanes(Algebra *a, const Instr *nest);

// The nest that yields `tensor` straight into a larger result, or NULL if it has memory of its own.
const Instr *tensor_destination(const Value *tensor);

// Whether it makes a vector so short, and so simply, that its steps may be written out.
enum { MOST_COMPONENTS = 4 };
bool nest_has_few_components(const Instr *nest);

// lane_scratch.c. Each lane has its own copy of a scratch tensor. Gives the room for one, or -1
// unless it is sure to be small.
int64_t lane_scratch_elements(Algebra *a, Type type);

// Whether the plan is to have `updates_scratch`, and whether a tensor then suits the heap.
bool lane_scratch_repays_updates(Algebra *a, const Plan *plan);
bool lane_scratch_is_modest(Algebra *a, const Plan *plan, Type type);

// What a step with lanes holds, with each inner loop counted once.
typedef struct {
    double cycles, shared_cycles; // The second are of the operations that all lanes share.
    double division_cycles;       // A part of the first.
    int accumulators, reads;      // Those that differ between lanes.
    bool scatters;       // Each lane writes a line of its own, and many such evict one another.
    int colliding_reads; // Those of rows that each lane walks, and that evict one another.
    bool saturates;      // It turns floats to integers, which takes about as long as dividing them.
} StepCost;

// step_width.c.
bool plan_waits_for_divider(const Plan *plan, StepCost cost); // Once it has its vectors.
// Gives 1, 2 or 4.
int plan_vectors_per_step(Compiler *c, const Machine *machine, const Plan *plan, StepCost cost);

// guards.c. Fills `guards` and the borders.
void find_guards(const Planner *planner, Plan *plan);

typedef struct {
    const Index *step; // The first at which the guard is `to`. It may lie outside the loop.
    bool to;
    bool is_early; // The step is sure to be among the first few.
} GuardChange;

GuardChange guard_change(Algebra *a, const Plan *plan, const Value *guard);

// Fills `varying`. Returns false if the loop's steps cannot run side by side in lanes.
bool find_varying(Algebra *a, Plan *plan);
bool plan_varies(const Plan *plan, const void *value_or_loop);
bool plan_index_varies(const Plan *plan, const Index *x);

// How much `x` grows from lane to lane, or NULL if not evenly.
const Index *plan_stride(Algebra *a, const Plan *plan, const Index *x);

// own_rows.c. Whether a read in an inner loop is loaded for several of that loop's steps at once.
bool plan_buffers_read(Algebra *a, const Plan *plan, const Instr *read);

// periods.c. A position that moves evenly, by `stride`, until `step` reaches a multiple of
// `length`.
typedef struct {
    const Index *step,
        *length; // `step` grows by 1 from lane to lane. It is NULL if there is no period.
    int stride;  // 0 or 1.
    int repeats; // If not 0, the length, where several periods fill the lanes.
    // If not 0, the lanes pick their elements from so many neighbours, wherever periods start.
    int picked;
} Period;

Period plan_period(Algebra *a, const Plan *plan, const Index *position, DType t, int lanes);

#endif

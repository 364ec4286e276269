// How many vectors a loop takes in each step. The processor looks only a hundred or so operations
// ahead, so it cannot overlap long steps whose operations each wait for the last. The code must
// interleave those, until registers run out or it takes long to compile.
#include "schedule/plan.h"

#include "ir/nest.h"

#include <math.h>

enum { ARITHMETIC_LATENCY = 4, ROOT_LATENCY = 24, MATHS_LATENCY = 72 };

typedef struct {
    Compiler *c;
    const Plan *plan;
    Map ready; // For each value that differs between lanes, the cycle at which it is.
    double longest;
} Chains;

static double latency(const Instr *instr) {
    if (instr_is_long(instr)) return MATHS_LATENCY;
    if (instr->kind != IR_OP) return instr->kind == IR_CAST ? ARITHMETIC_LATENCY : 0;
    if (instr->op == OP_RSQRT) return ROOT_LATENCY;
    bool adds_floats = (instr->op == OP_ADD || instr->op == OP_SUB) &&
                       dtype_is_float(instr->results.items[0]->type.dtype);
    return adds_floats || instr->op == OP_MUL || instr->op == OP_FMA ? ARITHMETIC_LATENCY
                                                                     : op_info[instr->op].cost;
}

static double all_ready(const Chains *chains, ValueList values) {
    double last = 0;
    VEC_EACH (value, values) {
        const double *ready = map_get(&chains->ready, value);
        if (ready) last = fmax(last, *ready);
    }
    return last;
}

static void follow(Chains *chains, const Block *block) {
    Compiler *c = chains->c;
    VEC_EACH (instr, block->instrs) {
        double ready = all_ready(chains, instr->operands) + latency(instr);
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++) {
            follow(chains, instr->blocks[side]);
            ready = fmax(ready, all_ready(chains, instr->blocks[side]->yields));
        }
        VEC_EACH (result, instr->results) {
            if (!plan_varies(chains->plan, result)) continue;
            map_put(c, &chains->ready, result, compiler_copy(c, &ready, sizeof ready));
            chains->longest = fmax(chains->longest, ready);
        }
    }
}

// Whether it is a long loop whose steps wait much longer than they work, whatever lies around it.
static bool is_idle_loop(const void *outer, const Instr *loop) {
    enum { LONG_LOOP = 16, SHORTEST_CHAIN = 24 };
    if (loop->kind != IR_LOOP || nest_steps(loop) < LONG_LOOP) return false;
    Chains chains = {.c = ((const Chains *)outer)->c, .plan = ((const Chains *)outer)->plan};
    follow(&chains, loop->blocks[0]);
    return chains.longest >= fmax(SHORTEST_CHAIN, block_cycles(loop->blocks[0]));
}

// The steps of a recurrence do not overlap at all, so there a shorter chain counts.
static bool waits_for_itself(Compiler *c, const Plan *plan, StepCost cost) {
    enum { MANY_CHAINS = 6 };
    Chains chains = {.c = c, .plan = plan};
    follow(&chains, plan_innermost(plan)->blocks[0]);
    // Totals that each take many reads side by side would only be pushed out of the registers.
    if (cost.accumulators >= MANY_CHAINS && cost.reads >= 2 * cost.accumulators &&
        chains.longest < 0.55 * cost.cycles)
        return false;
    bool recurs = instr_holds(plan_innermost(plan), IR_LOOP);
    return chains.longest >= MATHS_LATENCY ||
           instr_any(plan_innermost(plan), is_idle_loop, &chains) ||
           (recurs && chains.longest >= fmax(MATHS_LATENCY / 2.0, 0.4 * cost.cycles));
}

enum { MANY_STEPS = 1 << 17, OPEN_CHUNKS = 256 };

// Of the loop and of those around it.
static double steps_in_all(const Plan *plan) {
    double steps = index_is_known(plan->extent) ? index_estimate(plan->extent) : MANY_STEPS;
    for (const Block *block = plan->nests[0]->parent; block->owner; block = block->parent) {
        const Instr *owner = block->owner;
        if (owner->kind != IR_NEST && owner->kind != IR_LOOP) continue;
        bool is_open = owner->kind == IR_NEST && !index_is_known(nest_extent(owner));
        steps *= fmax(nest_steps(owner), is_open && !owner->parent->owner ? OPEN_CHUNKS : 0);
    }
    return steps;
}

// The most that repay their compiling, and leave the threads enough tasks; or 0.
static int affordable_vectors(const Plan *plan, StepCost cost) {
    enum { USUAL_CYCLES = 20, MOST_CODE = 2000, FEW_TASKS = 8 };
    double steps = steps_in_all(plan), cycles = block_cycles(plan_innermost(plan)->blocks[0]);
    if (steps * fmax(cycles / USUAL_CYCLES, 1) < MANY_STEPS) return 0;
    for (int vectors = 4; vectors > 1; vectors /= 2)
        if (vectors * cost.cycles <= MOST_CODE && vectors * plan->lanes * FEW_TASKS <= steps)
            return vectors;
    return 0;
}

int plan_vectors_per_step(Compiler *c, const Machine *machine, const Plan *plan, StepCost cost) {
    enum {
        TINY_BODY = 20,
        MANY_STREAMS = 8,
        LARGE_BODY = 160,
        MOST_ACCUMULATORS = 12,
        COLLIDING_CYCLES = 6
    };
    // A step that does little but read gains less from more rows than it loses in the cache.
    if (cost.colliding_reads && cost.cycles <= COLLIDING_CYCLES * cost.colliding_reads) return 1;
    // Reloading a few accumulators costs less than waiting does, or than repeating shared work.
    bool may_widen = cost.accumulators <= MOST_ACCUMULATORS && !cost.scatters;
    int most = may_widen ? affordable_vectors(plan, cost) : 0;
    if (most && (cost.shared_cycles > cost.cycles || waits_for_itself(c, plan, cost))) return most;
    // Memory delivers many streams best if each step takes one line of each.
    double cycles = cost.cycles + cost.shared_cycles;
    bool is_tiny = cycles <= TINY_BODY && cost.reads < MANY_STREAMS;
    int vectors = is_tiny ? 4 : cycles <= LARGE_BODY ? 2 : 1;
    while (vectors > 1 && 2 * vectors * cost.accumulators > machine->vector_registers) vectors /= 2;
    return vectors;
}

// The loop must also repay the reciprocal that is then made ahead of it.
bool plan_waits_for_divider(const Plan *plan, StepCost cost) {
    enum { FEW_STEPS_OF_LOOP = 4 };
    return cost.division_cycles > 0.62 * cost.cycles && !cost.saturates &&
           steps_in_all(plan) >= MANY_STEPS / 4.0 &&
           index_estimate(plan->extent) >= FEW_STEPS_OF_LOOP * plan->lanes * plan->unroll;
}

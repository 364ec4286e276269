// Which tensors each lane may have of its own. Their elements lie side by side, as vectors.
#include "schedule/plan.h"

#include "ir/nest.h"

int64_t lane_scratch_elements(Algebra *a, Type type) {
    if (type_elements(type) > LARGEST_TURNED_SCRATCH) return -1;
    int64_t elements = 1;
    for (int axis = 0; axis < type.rank; axis++) {
        const Index *most = index_ceiling(a, type.sizes[axis]);
        if (!most) return -1;
        elements *= most->constant;
    }
    return elements;
}

bool lane_scratch_is_modest(Type type) {
    enum { MOST_ELEMENTS = 1 << 18 };
    for (int axis = 0; axis < type.rank; axis++)
        if (!index_is_const(type.sizes[axis])) return false;
    return type_elements(type) <= MOST_ELEMENTS;
}

typedef struct {
    double in_loops, in_long_nests;
} Work;

static void add_work(Work *work, const Block *block, double times, bool is_in_loop) {
    enum { LONG = 16 };
    VEC_EACH (instr, block->instrs) {
        if (instr->kind == IR_NEST && nest_steps(instr) >= LONG) {
            work->in_long_nests += times * instr_cycles(instr);
            continue;
        }
        if (!instr->blocks[0] && is_in_loop) work->in_loops += times * instr_cycles(instr);
        double steps = instr->kind == IR_NEST || instr->kind == IR_LOOP ? nest_steps(instr) : 1;
        for (int side = 0; side < COUNT_OF(instr->blocks) && instr->blocks[side]; side++)
            add_work(work, instr->blocks[side], times * steps,
                     is_in_loop || instr->kind == IR_LOOP);
    }
}

// Tensors in lanes take several times the cache, so they are only for many steps whose loops would
// otherwise have no lanes at all: a recurrence for each row, or the tape of its gradient.
bool lane_scratch_repays_updates(const Plan *plan) {
    enum { FEWEST_STEPS = 16 };
    const Instr *nest = plan_innermost(plan);
    if (instr_on_gpu(nest) || !instr_holds(nest, IR_UPDATE) || !index_is_known(plan->extent) ||
        index_estimate(plan->extent) < FEWEST_STEPS || nest->join_axis || nest->indices.count > 1)
        return false;
    Work work = {0, 0};
    add_work(&work, nest->blocks[0], 1, false);
    return work.in_loops > 2 * work.in_long_nests;
}

#include "ir/recurrences.h"

#include "ir/nest.h"

typedef struct {
    double in_loops, in_long_nests;
} Work;

static void add_work(Work *work, const Block *block, double times, bool is_in_loop) {
    enum { LONG = 16 };
    VEC_EACH (instr, block->instrs) {
        if (instr->kind == IR_NEST && nest_steps(instr) >= LONG) {
            // A row that is only copied costs about the same, whichever way the lanes run.
            if (!nest_is(instr, COMBINE_STACK) || instr->blocks[0]->instrs.count > 1)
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

bool rows_run_recurrences(const Instr *rows) {
    if (rows->kind != IR_NEST || instr_on_gpu(rows) || !instr_holds(rows, IR_UPDATE) ||
        rows->join_axis || rows->indices.count > 1)
        return false;
    Work work = {0, 0};
    add_work(&work, rows->blocks[0], 1, false);
    return work.in_loops > 2 * work.in_long_nests;
}

const Index *lane_tensor_room(Algebra *a, const Instr *rows, Type type) {
    enum { MOST_ELEMENTS = 1 << 18, MOST_OPEN_AXES = 2 };
    const Index *most = index_const(a, MOST_ELEMENTS);
    double fixed = 1;
    int open = 0;
    for (int axis = 0; axis < type.rank; axis++) {
        const Index *size = type.sizes[axis];
        if (index_inside(size, rows)) return NULL;
        if (index_is_const(size)) fixed *= (double)size->constant;
        if (!index_is_const(size)) open++;
    }
    if (fixed > MOST_ELEMENTS || open > MOST_OPEN_AXES) return NULL;
    return index_sub(a, most, index_product(a, type.sizes, type.rank));
}

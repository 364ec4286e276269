#include "ir/recurrences.h"

#include "ir/gpu_limits.h"
#include "ir/nest.h"

typedef struct {
    const Instr *rows;
    double in_loops, in_long_nests;
} Work;

static bool reads_large_table(const void *rows, const Instr *read) {
    return read->kind == IR_READ && read->operands.items[0]->type.rank > 1 &&
           !instr_contains(rows, read->operands.items[0]->block);
}

// A vector that a loop sets from its neighbours, as a binomial tree's values are. With lanes along
// it, each step would wait for the last one's stores to reach the cache. A long one gains little,
// and only if the threads have rows to spare.
static bool is_staged_vector(const Instr *rows, const Instr *nest) {
    enum { SHORT = 64, LONG = 512, MANY_ROWS = 128 };
    if (!nest || nest->kind != IR_NEST || !(nest->flag || nest->runs_whole) ||
        !nest_all(nest, combine_stacks) || !nest_has_light_body(nest) ||
        instr_any(nest, reads_large_table, rows))
        return false;
    return !index_is_known(nest_extent(nest)) ||
           nest_steps(nest) <= (nest_steps(rows) >= MANY_ROWS ? LONG : SHORT);
}

// A row that is only copied costs about the same, whichever way the lanes run.
static bool is_copy(const Instr *rows, const Instr *nest) {
    InstrList body = nest->blocks[0]->instrs;
    if (nest_is(nest, COMBINE_STACK)) return body.count == 1;
    return body.count == 2 && body.items[1]->kind == IR_WRITE && body.items[0]->kind == IR_READ &&
           is_staged_vector(rows, body.items[0]->operands.items[0]->def);
}

static void add_work(Work *work, const Block *block, double times, bool is_in_loop) {
    enum { LONG = 16 };
    VEC_EACH (instr, block->instrs) {
        if (instr->kind == IR_NEST && nest_steps(instr) >= LONG &&
            !(is_in_loop && is_staged_vector(work->rows, instr))) {
            if (!is_copy(work->rows, instr)) work->in_long_nests += times * instr_cycles(instr);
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
    Work work = {.rows = rows};
    add_work(&work, rows->blocks[0], 1, false);
    return work.in_loops > 2 * work.in_long_nests;
}

// Whether only the steps of its loops, which all lanes take together, change the size in a row.
static bool is_same_in_all_rows(const Index *size, const Instr *rows) {
    for (int i = 0; i < size->value_count; i++) {
        const Value *value = size->values[i];
        const Instr *owner = value->block->owner;
        if (instr_contains(rows, value->block) &&
            (owner->kind != IR_LOOP || value != nest_axis(owner)))
            return false;
    }
    return true;
}

const Index *lane_tensor_room(Algebra *a, const Instr *rows, Type type) {
    enum { MOST_ELEMENTS = 1 << 18, MOST_OPEN_AXES = 2 };
    const Index *most = index_const(a, MOST_ELEMENTS), *sizes[MAX_RANK];
    double fixed = 1;
    int open = 0;
    for (int axis = 0; axis < type.rank; axis++) {
        const Index *size = type.sizes[axis];
        if (index_inside(size, rows))
            size = is_same_in_all_rows(size, rows) ? index_upper_bound(a, size, rows) : NULL;
        if (!size) return NULL;
        sizes[axis] = size;
        if (index_is_const(size)) fixed *= (double)size->constant;
        if (!index_is_const(size)) open++;
    }
    if (fixed > MOST_ELEMENTS || open > MOST_OPEN_AXES) return NULL;
    return index_sub(a, most, index_product(a, sizes, type.rank));
}

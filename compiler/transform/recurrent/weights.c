#include "transform/recurrent/weights.h"

#include "ir/nest.h"

bool loop_is_short(const Instr *loop) {
    enum { FEWEST_STEPS = 4 };
    return loop->indices.count && index_is_const(nest_extent(loop)) &&
           nest_steps(loop) < FEWEST_STEPS;
}

bool loop_is_long_and_plain(const Instr *loop) {
    if (!loop_runs_to_limit(loop) || loop_is_short(loop) ||
        loop->traits & (HAS_WRITES | HAS_EFFECTS))
        return false;
    return !loop_resizes_any(loop);
}

// The nests in the loop whose axes move the read, if nothing else in the loop does; or else none.
static int find_walkers(const Instr *loop, const Instr *read, const Instr **nests) {
    int count = 0;
    VEC_EACH (subscript, read->indices) {
        if (!index_inside(subscript, loop)) continue;
        const Value *axis = subscript->values[0];
        const Instr *nest = axis->block->owner;
        if (subscript->value_count > 1 || axis->def || nest->kind != IR_NEST ||
            index_inside(nest_extent(nest), loop))
            return 0;
        nests[count++] = nest;
    }
    return count;
}

bool reads_weights(const Instr *loop, const Instr *read) {
    if (read->kind != IR_READ || instr_contains(loop, read->operands.items[0]->block)) return false;
    const Instr *nests[MAX_RANK];
    int count = find_walkers(loop, read, nests), folds = 0;
    for (int i = 0; i < count; i++)
        folds += nests[i]->results.count && nest_all(nests[i], combine_folds);
    return folds && folds < count;
}

typedef struct {
    Algebra *algebra;
    const Instr *loop;
    const Index *rows;
    Map seen;
    const Index *bytes;
} Weighing;

static bool weigh(const void *weighing, const Instr *read) {
    Weighing *w = (Weighing *)weighing;
    Algebra *a = w->algebra;
    if (!reads_weights(w->loop, read) || map_get(&w->seen, read->operands.items[0])) return false;
    const Value *tensor = read->operands.items[0];
    const Instr *nests[MAX_RANK];
    int count = find_walkers(w->loop, read, nests);
    for (int i = 0; i < count; i++)
        if (nests[i] == outermost_nest(read) && nest_extent(nests[i]) == w->rows) return false;
    map_put(a->c, &w->seen, tensor, tensor);
    const Index *elements = nests_extent(a, nests, count);
    w->bytes = index_add(a, w->bytes, index_scale(a, elements, dtype_bytes(tensor->type.dtype)));
    return false;
}

const Index *weights_bytes(Algebra *a, const Instr *loop, const Instr *instr) {
    Weighing w = {a, loop, .bytes = index_const(a, 0)};
    instr_any(instr, weigh, &w);
    return w.bytes;
}

const Index *shared_weights_bytes(Algebra *a, const Instr *loop, const Index *rows) {
    Weighing w = {a, loop, rows, .bytes = index_const(a, 0)};
    instr_any(loop, weigh, &w);
    return w.bytes;
}

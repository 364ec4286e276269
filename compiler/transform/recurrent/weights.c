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

// Whether it differs from step to step, but not within one.
static bool follows_steps(const Instr *loop, const Index *subscript) {
    for (int i = 0; i < subscript->value_count; i++)
        if (subscript->values[i]->block != loop->blocks[0] &&
            instr_contains(loop, subscript->values[i]->block))
            return false;
    return index_inside(subscript, loop);
}

// The read of a matrix, which nests in the loop walk along its terms and across them.
typedef struct {
    const Instr *nests[MAX_RANK];
    int count;
    bool differs_by_step;
} Walkers;

static bool find_walkers(const Instr *loop, const Instr *read, Walkers *w) {
    if (read->kind != IR_READ || instr_contains(loop, read->operands.items[0]->block)) return false;
    *w = (Walkers){0};
    int folds = 0;
    VEC_EACH (subscript, read->indices) {
        w->differs_by_step |= follows_steps(loop, subscript);
        if (!index_inside(subscript, loop) || follows_steps(loop, subscript)) continue;
        const Value *axis = subscript->values[0];
        const Instr *nest = axis->block->owner;
        if (subscript->value_count > 1 || axis->def || nest->kind != IR_NEST ||
            index_inside(nest_extent(nest), loop))
            return false;
        w->nests[w->count++] = nest;
        folds += nest->results.count && nest_all(nest, combine_folds);
    }
    return folds && folds < w->count;
}

bool reads_weights(const Instr *loop, const Instr *read) {
    Walkers w;
    return find_walkers(loop, read, &w) && !w.differs_by_step;
}

typedef struct {
    Algebra *algebra;
    const Instr *loop;
    const Index *rows;
    Map seen;
    const Index *bytes;
} Weighing;

static bool weigh(const void *weighing, const Instr *read) {
    enum { SMALL_MATRIX = 4096, MANY_TERMS = 32 };
    Weighing *w = (Weighing *)weighing;
    Algebra *a = w->algebra;
    Walkers walkers;
    if (!find_walkers(w->loop, read, &walkers) || (walkers.differs_by_step && !w->rows) ||
        map_get(&w->seen, read->operands.items[0]))
        return false;
    const Value *tensor = read->operands.items[0];
    for (int i = 0; i < walkers.count; i++)
        if (walkers.nests[i] == outermost_nest(read) && nest_extent(walkers.nests[i]) == w->rows)
            return false;
    map_put(a->c, &w->seen, tensor, tensor);
    // Memory keeps up with a stack of small matrices, but a few rows are slow to meet short terms.
    const Instr *last = walkers.nests[walkers.count - 1];
    bool has_short_terms = nest_all(last, combine_folds) && nest_steps(last) < MANY_TERMS;
    const Index *elements = nests_extent(a, walkers.nests, walkers.count);
    if (walkers.differs_by_step && (has_short_terms || index_estimate(elements) > SMALL_MATRIX))
        elements = index_product(a, tensor->type.sizes, tensor->type.rank);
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

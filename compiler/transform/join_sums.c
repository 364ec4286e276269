// `sum(sum(x[i + k, c] * w[k, c] for c) for k)` stores its few inner sums and then adds them up.
// Here it becomes sums one inside the other, which are the terms of a single contraction.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "ir/uses.h"

// The map of sums that the nest only adds up, or NULL.
static const Instr *summed_map(const Uses *uses, const Instr *sum) {
    if (!nest_is(sum, COMBINE_SUM) || !nest_has_few_steps(sum) || sum->blocks[0]->instrs.count != 1)
        return NULL;
    const Instr *read = value_def(sum->blocks[0]->yields.items[0], IR_READ);
    const Value *parts = read ? read->operands.items[0] : NULL;
    if (!parts || parts->type.rank != 1 || index_as_var(read->indices.items[0]) != nest_axis(sum) ||
        parts->block != sum->parent || uses_of(uses, parts)->count != 1 || !parts->def)
        return NULL;
    const Instr *map = parts->def;
    bool is_plain = nest_is(map, COMBINE_STACK) && !map->flag && !(map->traits & ~MAY_MISBEHAVE) &&
                    nest_extent(map) == nest_extent(sum);
    const Instr *inner = is_plain ? nest_inner(map) : NULL;
    return inner && nest_is(inner, COMBINE_SUM) ? map : NULL;
}

static bool adds_up_sums(const void *uses, const Instr *sum) {
    return nests_around(sum->parent) >= 2 && summed_map(uses, sum);
}

static void join(Rewriter *r, const Instr *sum) {
    const Instr *map = summed_map(r->pass, sum);
    Instr *nest = rewrite_open_nest(r, map);
    rewrite_block(r, map->blocks[0]);
    ir_yield(&r->b, nest, rewrite_value(r, map->blocks[0]->yields.items[0]), COMBINE_SUM);
    rewrite_bind_all(r, sum->results, ir_end_nest(&r->b, nest));
}

Function *join_sums(const Function *f) {
    Uses uses = uses_find(f);
    return rewrite_where(f, adds_up_sums, join, &uses);
}

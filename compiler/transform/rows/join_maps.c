// Short rows in small groups, as in a tensor of [B, 12, 10], are too few in each group to turn.
// This makes one map of all the groups' rows, and reshapes its results.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/rows/needs.h"

enum { MOST_IN_GROUP = 127, FEWEST_GROUPS = 8 };

typedef struct {
    Algebra *algebra;
    const Instr *maps[2];
} Pair;

static bool tells_groups_apart(const void *data, const Instr *instr) {
    const Pair *pair = data;
    if (instr->kind == IR_READ)
        return !joint_stride(pair->algebra, access_position(pair->algebra, instr), pair->maps, 2);
    for (int i = 0; i < 2; i++)
        VEC_EACH (index, instr->indices)
            if (index_mentions(index, nest_axis(pair->maps[i]))) return true;
    return false;
}

static bool has_small_groups(const void *algebra, const Instr *groups) {
    Algebra *a = (Algebra *)algebra;
    const Instr *rows = groups->kind == IR_NEST ? nest_inner(groups) : NULL;
    if (!rows || groups->flag || groups->stays || groups->join_axis ||
        groups->blocks[0]->instrs.count > 1 || !nest_all(groups, combine_stacks) ||
        !nest_all(rows, combine_stacks) || nest_steps(groups) < FEWEST_GROUPS)
        return false;
    const Index *count = nest_extent(rows);
    return index_is_const(count) && count->constant > 0 && count->constant <= MOST_IN_GROUP &&
           rows_could_turn(a, rows) && !rows_could_turn(a, groups) &&
           !instr_any(rows, tells_groups_apart, &(Pair){a, {groups, rows}});
}

static void join(Rewriter *r, const Instr *groups) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Instr *rows = nest_inner(groups);
    const Index *sizes[] = {rewrite_index(r, nest_extent(groups)), nest_extent(rows)}, *at[2];
    Instr *all = ir_begin_nest(b, index_product(a, sizes, 2), NULL);
    index_unflatten(a, index_var(a, nest_axis(all)), sizes, 2, at);
    rewrite_bind_axis(r, groups, at[0]);
    rewrite_bind_axis(r, rows, at[1]);
    rewrite_block(r, rows->blocks[0]);
    VEC_EACH (row, groups->blocks[0]->yields) {
        const Value *yield = rows->blocks[0]->yields.items[result_position(row)];
        ir_yield(b, all, rewrite_value(r, yield), COMBINE_STACK);
    }
    ValueList flat = ir_end_nest_here(b, all);
    VEC_EACH (result, groups->results)
        rewrite_bind(r, result,
                     ir_split_rows(b, flat.items[result_at], rewrite_type(r, result->type)));
}

Function *join_maps(const Function *f) {
    return rewrite_where(f, has_small_groups, join, f->algebra);
}

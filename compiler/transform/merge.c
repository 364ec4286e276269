// Runs sibling nests of one extent as one nest, when each step of the later needs only the same
// step of the earlier, or when both walk the same tensor. What passed between them through memory
// becomes a row of scratch, or a register. One call merges one level.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/join.h"
#include "ir/nest.h"
#include "transform/groups.h"

typedef struct {
    const Merger *m;
    const Instr *nest;
} Candidate;

// A contraction reuses one operand along each of its M and N axes, so it must keep those to itself.
static bool reuses_along(const void *data, const Instr *instr) {
    const Candidate *q = data;
    Contraction found;
    if (!contraction_match(q->m->c, instr, &found)) return false;
    if (instr == q->nest) return true;
    return !index_is(nest_extent(q->nest), 1) &&
           !(value_varies_with(q->m->c, found.left, q->nest) &&
             value_varies_with(q->m->c, found.right, q->nest));
}

static bool is_stored_transposition(Algebra *a, const Instr *nest) {
    if (!nest->flag || !nest_is(nest, COMBINE_STACK) || nest->results.items[0]->type.rank < 3)
        return false;
    const Instr *last = nest;
    while (nest_inner(last)) last = nest_inner(last);
    return nest_is(last, COMBINE_STACK) && !instr_on_gpu(nest) && nest_strides_over(a, last, nest);
}

// Heads that share their keys each have rows enough to repay packing those again.
static bool is_group_of_heads(Compiler *c, const Instr *heads) {
    enum { MANY_ROWS = 256 };
    const Instr *batch = heads->parent->owner;
    Contraction found;
    return batch && batch->kind == IR_NEST && !instr_on_gpu(heads) &&
           contraction_match(c, heads, &found) && found.m_count == 2 && found.map_count == 3 &&
           found.sum_count == 1 && nest_steps(found.maps[1]) >= MANY_ROWS &&
           value_varies_with(c, found.right, batch);
}

// They are made where it wants them, so it costs nothing by itself.
static bool joins_new_parts(Algebra *a, const Instr *nest) {
    JoinedParts parts = join_parts(a, nest);
    VEC_EACH (part, parts)
        if (!part.tensor->def) return false;
    return parts.count;
}

// Contractions, stored transpositions and scans down columns take many of their steps at once. A
// reshape costs nothing by itself, and merging it would hide its source from `tile permutations`.
static bool may_merge(const Merger *m, const Instr *nest) {
    Algebra *a = m->uses.f->algebra;
    if (is_group_of_heads(m->c, nest)) return true;
    const Value *reshaped = outermost_nest(nest) == nest ? nest_copied_tensor(a, nest) : NULL;
    if ((reshaped && reshaped->def) || joins_new_parts(a, nest)) return false;
    return !instr_any(nest, reuses_along, &(Candidate){m, nest}) &&
           !is_stored_transposition(a, nest) && !nest_scans_columns(a, nest);
}

static void run_group(Rewriter *r, const Group *group) {
    Instr *merged = rewrite_open_nest(r, group->anchor);
    ValueList results = {0};
    VEC_EACH (nest, group->nests) {
        const Block *body = nest->blocks[0];
        merged->flag |= nest->flag;
        rewrite_bind_axis(r, nest, index_var(r->b.algebra, nest_axis(merged)));
        rewrite_block(r, body);
        for (int i = 0; i < body->yields.count; i++) {
            rewrite_yield(r, merged, nest, i, rewrite_value(r, body->yields.items[i]));
            VEC_PUSH(r->b.c, results, nest->results.items[i]);
        }
    }
    rewrite_bind_all(r, results, rewrite_close_nest(r, merged, group->anchor));
}

static Value *read_row(Rewriter *r, const Instr *read) {
    const Value *tensor = read->operands.items[0];
    Value *row = rewrite_value(r, tensor->def->blocks[0]->yields.items[result_position(tensor)]);
    return ir_read(&r->b, row, rewrite_indices(r, read->indices).items + 1);
}

// Whether the threads share out blocks of products inside `nest`, which `other` does not have.
// Merged, they would have only the outer steps, and an open number of those may well be 1.
static bool would_hide_blocks(Compiler *c, const Instr *nest, const Instr *other) {
    double fewest_tasks = 1;
    bool is_open = false;
    while (nest && other && nest_extent(nest) == nest_extent(other)) {
        is_open |= !index_is_known(nest_extent(nest));
        if (index_is_known(nest_extent(nest))) fewest_tasks *= nest_steps(nest);
        nest = nest_inner(nest);
        other = nest_inner(other);
    }
    return is_open && fewest_tasks < FEW_STEPS && nest && other && nest_all(nest, combine_stacks) &&
           !nest_inner(nest) && contraction_within(c, nest) && !contraction_within(c, other);
}

static bool keeps_tasks(Compiler *c, const Group *group) {
    if (outermost_nest(group->anchor) != group->anchor || instr_on_gpu(group->anchor)) return true;
    VEC_EACH (nest, group->nests)
        if (would_hide_blocks(c, nest, group->anchor)) return false;
    return true;
}

Function *merge_nests(const Function *f) {
    Merger m = groups_find(f, may_merge, GROUP_SIBLINGS);
    VEC_EACH (group, m.all)
        if (group->nests.count > 1 && !keeps_tasks(m.c, group)) group_dissolve(&m, group);
    return groups_rewrite(&m, run_group, read_row);
}

static bool is_map_that_may_merge(const Merger *m, const Instr *nest) {
    return nest_all(nest, combine_stacks) && may_merge(m, nest);
}

Function *merge_maps(const Function *f) {
    Merger m = groups_find(f, is_map_that_may_merge, GROUP_SIBLINGS);
    return groups_rewrite(&m, run_group, read_row);
}

// Memory delivers two streams a third faster than one. So the total of one large tensor takes a
// term from each half at every step.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/chunks.h"

enum { CACHED_ELEMENTS = 1 << 22, MOST_TERM_CYCLES = 8 };

// The reduction that makes the terms of `nest`, if that is all that it does.
static const Instr *inner_fold(const Instr *nest) {
    const Instr *inner = nest_inner(nest);
    return inner && nest->blocks[0]->instrs.count == 1 && nest_is(inner, nest->combines.items[0]) &&
                   !index_inside(nest_extent(inner), nest)
               ? inner
               : NULL;
}

static bool reads_one_stream(const void *unused, const Instr *root) {
    (void)unused;
    if (root->kind != IR_NEST || root->results.count != 1 || !nest_all(root, combine_folds) ||
        root->traits || !host_runs_block(root->parent) || nest_steps(root) < FEW_STEPS)
        return false;
    const Instr *nest = root;
    double terms = nest_steps(root);
    for (; inner_fold(nest); terms *= nest_steps(nest)) nest = inner_fold(nest);
    int reads = 0;
    VEC_EACH (instr, nest->blocks[0]->instrs) {
        if (instr->blocks[0]) return false;
        reads += instr->kind == IR_READ;
    }
    return reads == 1 && (terms > CACHED_ELEMENTS || !instr_work_is_known(root)) &&
           block_cycles(nest->blocks[0]) <= MOST_TERM_CYCLES;
}

static Value *term_at(Rewriter *r, const Instr *root, const Index *step, const Instr *innermost) {
    rewrite_bind_axis(r, root, step);
    rewrite_block(r, innermost->blocks[0]);
    return rewrite_value(r, innermost->blocks[0]->yields.items[0]);
}

static void jam(Rewriter *r, const Instr *root) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Combine how = root->combines.items[0];
    const Index *total = rewrite_index(r, nest_extent(root)),
                *half = index_div(a, total, index_const(a, 2));
    Grid grid = ir_begin_grid(b, 1, &half);
    const Instr *innermost = root;
    while (inner_fold(innermost) && grid.rank < MAX_RANK) {
        innermost = inner_fold(innermost);
        grid.nests[grid.rank++] = rewrite_open_nest(r, innermost);
    }
    Value *early = term_at(r, root, grid.axes[0], innermost);
    Value *late = term_at(r, root, index_add(a, grid.axes[0], half), innermost);
    Value *result = ir_end_grid(b, &grid, ir_binary(b, combine_op(how), early, late), how);
    Chunks odd = {.first = index_scale(a, half, 2)};
    odd.count = index_sub(a, total, odd.first);
    if (!index_is(odd.count, 0))
        result = ir_binary(b, combine_op(how), result, chunks_reduce(r, &odd, root).items[0]);
    rewrite_bind(r, root->results.items[0], result);
}

Function *jam_halves(const Function *f) {
    return rewrite_cpu_where(f, reads_one_stream, jam, NULL);
}

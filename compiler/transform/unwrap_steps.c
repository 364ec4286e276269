// A batch of one would keep the nests inside it from meeting their neighbours. Its single step is
// made in the open, and a view puts the axis back.
#include "transform/passes.h"

#include "ir/nest.h"
#include "transform/maps.h"

static bool is_reduction(const void *unused, const Instr *instr) {
    (void)unused;
    return instr->kind == IR_NEST && !nest_all(instr, combine_collects);
}

// Fusion has dealt with those that only map.
static bool wraps_tensors(const void *unused, const Instr *nest) {
    (void)unused;
    if (nest->kind != IR_NEST || outermost_nest(nest) != nest || !index_is(nest_extent(nest), 1) ||
        nest->flag || nest->join_axis || nest->traits & ~MAY_MISBEHAVE || !nest->results.count)
        return false;
    VEC_EACH (yield, nest->blocks[0]->yields)
        if (!yield->type.rank) return false;
    return nest_all(nest, combine_stacks) && instr_any(nest, is_reduction, NULL);
}

static void unwrap(Rewriter *r, const Instr *nest) {
    Builder *b = &r->b;
    rewrite_bind_axis(r, nest, index_const(b->algebra, 0));
    rewrite_block(r, nest->blocks[0]);
    rewrite_locate(r, nest);
    VEC_EACH (result, nest->results) {
        Value *step = rewrite_value(r, nest->blocks[0]->yields.items[result_at]);
        Grid view = ir_begin_grid(b, result->type.rank, rewrite_type(r, result->type).sizes);
        rewrite_bind(r, result,
                     ir_end_grid(b, &view, ir_read(b, step, view.axes + 1), COMBINE_STACK));
    }
}

Function *unwrap_steps(const Function *f) { return rewrite_where(f, wraps_tensors, unwrap, NULL); }

// The rows of a sparse matrix are mostly short, and their terms gather. A masked gather and a fold
// of its lanes cost more than a few plain steps, so each row first looks at its length.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

enum { MOST_STEPS = 32 };

static bool is_ragged_row(const void *unused, const Instr *nest) {
    (void)unused;
    if (nest->kind != IR_NEST || !nest->results.count || !nest_all(nest, combine_folds) ||
        nest->traits & (HAS_WRITES | HAS_EFFECTS) || !instr_any(nest, instr_gathers, nest))
        return false;
    VEC_EACH (instr, nest->blocks[0]->instrs)
        if (instr->kind != IR_CHECK && (!instr_is_light(instr) || instr_is_long(instr)))
            return false;
    const Index *steps = nest_extent(nest);
    return index_uses_results(steps, outermost_nest(nest)) && !index_is_known(steps);
}

static ValueList fold_by_steps(Rewriter *r, const Instr *nest, const Index *steps) {
    Builder *b = &r->b;
    Instr *loop = ir_begin_loop(b, steps);
    ValueList totals = {0};
    VEC_EACH (result, nest->results) {
        DType t = result->type.dtype;
        Value *empty = ir_const(b, t, combine_identity(nest->combines.items[result_at], t));
        VEC_PUSH(b->c, totals, ir_carry(b, loop, empty, result->type));
    }
    rewrite_bind_axis(r, nest, index_var(b->algebra, nest_axis(loop)));
    rewrite_block(r, nest->blocks[0]);
    VEC_EACH (how, nest->combines) {
        Value *term = rewrite_value(r, nest->blocks[0]->yields.items[how_at]);
        totals.items[how_at] = ir_binary(b, combine_op(how), totals.items[how_at], term);
    }
    return ir_end_loop(b, loop, ir_bool(b, true), totals);
}

static void branch_on_length(Rewriter *r, const Instr *nest) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Index *steps = rewrite_index(r, nest_extent(nest)), *most = index_const(a, MOST_STEPS);
    Instr *branch = ir_begin_if(b, ir_nonnegative(b, index_sub(a, most, steps)));
    // The bound shows that the loop need not look for an interrupt.
    rewrite_bind_all(r, nest->results, fold_by_steps(r, nest, index_min(a, steps, most)));
    rewrite_else_copy(r, branch, nest);
}

Function *step_ragged_rows(const Function *f) {
    return rewrite_cpu_where(f, is_ragged_row, branch_on_length, NULL);
}

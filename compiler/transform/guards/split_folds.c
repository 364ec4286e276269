// A reduction over tensors that are joined along a short axis would choose between them at every
// term. It becomes a reduction over each.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/folds.h"

// Scheduling cuts a longer loop where the choice changes, and a shorter one is written out.
enum { SHORTEST = 8, LONGEST = 127 };

// The step at which a branch around the terms' reads changes sides, or 0.
static int64_t border_of(Algebra *a, const Instr *fold) {
    Folds folds = folds_from(fold);
    const Index *extent = folds.count ? nest_extent(fold) : NULL;
    if (!extent || !index_is_const(extent) || extent->constant > LONGEST ||
        (folds.count == 1 && extent->constant < SHORTEST) || fold->traits & ~MAY_MISBEHAVE)
        return 0;
    VEC_EACH (branch, folds.term->instrs) {
        const Index *bound = branch_bound(branch);
        if (!bound || !instr_holds(branch, IR_READ)) continue;
        const Index *last = index_add(a, bound, index_var(a, nest_axis(fold)));
        if (index_is_const(last) && last->constant >= 0 && last->constant + 1 < extent->constant)
            return last->constant + 1;
    }
    return 0;
}

static bool folds_joined(const void *algebra, const Instr *fold) {
    Algebra *a = (Algebra *)algebra;
    return border_of(a, fold) && !contraction_around(a->c, fold);
}

static Value *fold_steps(Rewriter *r, const Instr *fold, int64_t first, int64_t end) {
    Algebra *a = r->b.algebra;
    Grid grid = ir_begin_grid(&r->b, 1, (const Index *[]){index_const(a, end - first)});
    rewrite_bind_axis(r, fold, index_offset(a, grid.axes[0], first));
    rewrite_block(r, fold->blocks[0]);
    return ir_end_grid(&r->b, &grid, rewrite_value(r, fold->blocks[0]->yields.items[0]),
                       fold->combines.items[0]);
}

static void split(Rewriter *r, const Instr *fold) {
    int64_t border = border_of(r->b.algebra, fold);
    Value *early = fold_steps(r, fold, 0, border);
    Value *late = fold_steps(r, fold, border, nest_extent(fold)->constant);
    rewrite_bind(r, fold->results.items[0],
                 ir_binary(&r->b, combine_op(fold->combines.items[0]), early, late));
}

Function *split_folds(const Function *f) {
    return rewrite_where(f, folds_joined, split, f->algebra);
}

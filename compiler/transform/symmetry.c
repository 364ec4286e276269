#include "transform/symmetry.h"

#include "ir/correspond.h"

#include <math.h>

bool symmetry_pays(Algebra *a, const Contraction *found) {
    enum { FEWEST_ROWS = 96, FEWEST_TERMS = 256, MOST_COMPARED = 64 };
    const Instr *term = value_op(found->term, OP_MUL);
    const Index *side = nest_extent(found->maps[0]);
    if (found->map_count != 2 || !term || side != nest_extent(found->maps[1]) ||
        !index_is_const(side) || found->m < FEWEST_ROWS ||
        found->k < fmax(FEWEST_TERMS, found->m / 2))
        return false;
    VEC_EACH (factor, term->operands)
        if (factor != found->left && factor != found->right) return false;
    return values_correspond(a, found->maps[0], found->left, found->maps[1], found->right,
                             MOST_COMPARED);
}

Value *symmetry_mirror(Rewriter *r, const Contraction *found, Value *upper) {
    Builder *b = &r->b;
    Grid grid = ir_begin_grid(b, 2, upper->type.sizes);
    const Index *row = grid.axes[0], *column = grid.axes[1];
    rewrite_forget(r, found->maps[0]);
    for (int i = 0; i < 2; i++) rewrite_bind_axis(r, found->maps[i], grid.axes[i]);
    Value *is_upper = ir_nonnegative(b, index_sub(b->algebra, column, row));
    Value *own = ir_read(b, upper, grid.axes);
    Value *opposite = ir_read(b, upper, (const Index *[]){column, row});
    rewrite_bind(r, found->total, ir_select(b, is_upper, own, opposite));
    return ir_end_grid(b, &grid, rewrite_slice(r, found->maps[0], found->element), COMBINE_STACK);
}

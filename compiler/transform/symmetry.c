#include "transform/symmetry.h"

#include "ir/nest.h"

#include <math.h>

typedef struct {
    Algebra *algebra;
    const Contraction *found;
    int budget; // Shared values are compared again at each use.
} Comparison;

static bool indices_mirror(const Comparison *c, const Index *left, const Index *right) {
    const Instr *const *maps = c->found->maps;
    return !index_uses_results(left, maps[0]) &&
           index_substitute(c->algebra, left, nest_axis(maps[0]),
                            index_var(c->algebra, nest_axis(maps[1]))) == right;
}

// Whether `right` is the same function of the column as `left` is of the row.
static bool mirrors(Comparison *c, const Value *left, const Value *right) {
    if (left == right) return true;
    const Instr *x = left->def, *y = right->def;
    if (!x || !y || c->budget-- <= 0 || x->kind != y->kind || left->type.dtype != right->type.dtype)
        return false;
    if (x->kind != IR_READ && x->kind != IR_CAST && (x->kind != IR_OP || x->op != y->op))
        return false;
    VEC_EACH (operand, x->operands)
        if (!mirrors(c, operand, y->operands.items[operand_at])) return false;
    VEC_EACH (index, x->indices)
        if (!indices_mirror(c, index, y->indices.items[index_at])) return false;
    return true;
}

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
    return mirrors(&(Comparison){a, found, MOST_COMPARED}, found->left, found->right);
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

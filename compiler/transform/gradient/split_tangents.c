// The tangent of a product is `sum(dx * w + x * dw)`, which is no contraction. Its two halves are.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/folds.h"

static void list_addends(Compiler *c, const Block *block, Value *term, ValueList *addends) {
    if (!value_op(term, OP_ADD) || term->block != block) {
        VEC_PUSH(c, *addends, term);
        return;
    }
    VEC_EACH (operand, term->def->operands) list_addends(c, block, operand, addends);
}

// None unless there are a few, and each alone would make a contraction of the sum.
static ValueList find_products(Compiler *c, const Instr *sum) {
    enum { MOST_PRODUCTS = 4 };
    ValueList addends = {0};
    Folds folds = folds_from(sum);
    if (!folds.count || folds.how != COMBINE_SUM || sum->traits & ~MAY_MISBEHAVE ||
        !value_op(folds.term->yields.items[0], OP_ADD))
        return addends;
    list_addends(c, folds.term, folds.term->yields.items[0], &addends);
    VEC_EACH (addend, addends)
        if (addends.count > MOST_PRODUCTS || !value_op(addend, OP_MUL) ||
            !contraction_with_term(c, sum, addend))
            return (ValueList){0};
    return addends;
}

static bool sums_products(const void *compiler, const Instr *sum) {
    return find_products((Compiler *)compiler, sum).count > 1;
}

static void split(Rewriter *r, const Instr *sum) {
    Folds folds = folds_from(sum);
    ValueList parts = find_products(r->b.c, sum);
    VEC_EACH (product, parts) {
        Grid grid = {.rank = folds.count};
        rewrite_forget(r, sum);
        for (int i = 0; i < grid.rank; i++) grid.nests[i] = rewrite_open_nest(r, folds.nests[i]);
        parts.items[product_at] =
            ir_end_grid(&r->b, &grid, rewrite_slice(r, sum, product), COMBINE_SUM);
    }
    rewrite_bind(r, sum->results.items[0], ir_fold(&r->b, COMBINE_SUM, parts));
}

Function *split_tangents(const Function *f) {
    if (!f->derivative_order) return (Function *)f;
    return rewrite_where(f, sums_products, split, f->algebra->c);
}

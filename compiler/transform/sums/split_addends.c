// `sum(a * b - c * d)`, as in a complex product or a product's tangent, is no contraction. Its two
// halves are.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"
#include "transform/folds.h"

enum { MOST_PRODUCTS = 4 };

typedef struct {
    Value *value;
    bool is_subtracted;
} Addend;
typedef VEC(Addend) Addends;

static bool adds_or_subtracts(const Value *x) { return value_op(x, OP_ADD) || value_op(x, OP_SUB); }

static void list_addends(Compiler *c, const Block *block, Addend term, Addends *addends) {
    if (addends->count > MOST_PRODUCTS) return; // Shared addends can be countless.
    if (!adds_or_subtracts(term.value) || term.value->block != block) {
        VEC_PUSH(c, *addends, term);
        return;
    }
    const Instr *op = term.value->def;
    VEC_EACH (operand, op->operands) {
        bool turns_sign = operand_at && op->op == OP_SUB;
        list_addends(c, block, (Addend){operand, term.is_subtracted != turns_sign}, addends);
    }
}

// A thin product is quicker in one pass, unless it is a derivative's.
static bool makes_contraction(const Function *f, const Instr *sum, Value *addend) {
    enum { THIN = 24 };
    BuriedContraction found;
    return value_op(addend, OP_MUL) && contraction_with_term(f->algebra->c, sum, addend, &found) &&
           (f->derivative_order || (found.inner.m > THIN && found.inner.n > THIN));
}

// None unless there are a few, and each alone would make a contraction of the sum.
static Addends find_products(const Function *f, const Instr *sum) {
    Addends addends = {0};
    Folds folds = folds_from(sum);
    if (!folds.count || folds.how != COMBINE_SUM || sum->traits & ~MAY_MISBEHAVE ||
        !adds_or_subtracts(folds.term->yields.items[0]))
        return addends;
    list_addends(f->algebra->c, folds.term, (Addend){folds.term->yields.items[0], false}, &addends);
    VEC_EACH (addend, addends)
        if (addends.count > MOST_PRODUCTS || !makes_contraction(f, sum, addend.value))
            return (Addends){0};
    return addends;
}

static bool sums_products(const void *function, const Instr *sum) {
    return find_products(function, sum).count > 1;
}

static void split(Rewriter *r, const Instr *sum) {
    Folds folds = folds_from(sum);
    Addends products = find_products(r->from, sum);
    Value *total = NULL;
    VEC_EACH (product, products) {
        Grid grid = {.rank = folds.count};
        rewrite_forget(r, sum);
        for (int i = 0; i < grid.rank; i++) grid.nests[i] = rewrite_open_nest(r, folds.nests[i]);
        Value *part = ir_end_grid(&r->b, &grid, rewrite_slice(r, sum, product.value), COMBINE_SUM);
        total =
            total ? ir_binary(&r->b, product.is_subtracted ? OP_SUB : OP_ADD, total, part) : part;
    }
    rewrite_bind(r, sum->results.items[0], total);
}

Function *split_addends(const Function *f) {
    return rewrite_where(f, sums_products, split, (void *)f);
}

// `sum(a[i, k] * b[k, j] for k < i + 1)` has half the terms of a matrix product, but takes longer.
// Here it gets all the terms, and a guard on them, which `unguard terms` then moves on to a factor.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

enum { MANY_STEPS = 32 };

typedef struct {
    const Instr *rows;    // The nest along which the sum grows by one term a step,
    const Index *longest; // up to these.
} Triangle;

// Whether `read` is used again along the rows, and would still be in range.
static bool is_shared_factor(Algebra *a, const Instr *sum, const Triangle *t, const Value *factor) {
    const Instr *read = value_def(factor, IR_READ);
    if (!read || read->traits || value_varies_with(a->c, factor, t->rows)) return false;
    VEC_EACH (at, read->indices)
        if (index_mentions(at, nest_axis(sum)))
            return index_as_var(at) &&
                   index_nonnegative(
                       a, index_sub(a, read->operands.items[0]->type.sizes[at_at], t->longest));
    return false;
}

static bool is_reused(Compiler *c, const Instr *sum, const Value *factor, const Value *other) {
    for (const Instr *nest = sum->parent->owner; nest; nest = nest->parent->owner)
        if (nest_steps(nest) >= MANY_STEPS && !index_mentions(nest_extent(sum), nest_axis(nest)) &&
            !value_varies_with(c, factor, nest) && value_varies_with(c, other, nest))
            return true;
    return false;
}

static bool find_rows(Algebra *a, const Instr *sum, Triangle *t) {
    const Instr *root = outermost_nest(sum);
    *t = (Triangle){0};
    if (root->traits & ~MAY_MISBEHAVE) return false;
    for (const Instr *nest = sum; nest != root;) {
        nest = nest->parent->owner;
        if (!nest_is(nest, COMBINE_STACK) || index_inside(nest_extent(nest), root)) return false;
        const Index *growth = index_stride(a, nest_extent(sum), nest_axis(nest));
        if (growth && index_is(growth, 1)) t->rows = nest;
    }
    if (!t->rows || nest_steps(t->rows) < MANY_STEPS) return false;
    t->longest = nest_longest_extent(a, sum, t->rows);
    return t->longest && !index_inside(t->longest, root);
}

static bool is_triangular_product(const void *algebra, const Instr *sum) {
    Algebra *a = (Algebra *)algebra;
    if (!nest_is(sum, COMBINE_SUM) || index_is_const(nest_extent(sum)) || !nest_has_light_body(sum))
        return false;
    const Value *term = sum->blocks[0]->yields.items[0];
    Triangle t;
    if (!value_op(term, OP_MUL) || !dtype_is_float(term->type.dtype) || !find_rows(a, sum, &t))
        return false;
    Value *const *factors = term->def->operands.items;
    for (int side = 0; side < 2; side++)
        if (is_shared_factor(a, sum, &t, factors[side]) &&
            is_reused(a->c, sum, factors[!side], factors[side]))
            return true;
    return false;
}

static void box(Rewriter *r, const Instr *sum) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    Triangle t;
    find_rows(a, sum, &t);
    Grid grid = ir_begin_grid(b, 1, (const Index *[]){rewrite_index(r, t.longest)});
    rewrite_bind_axis(r, sum, grid.axes[0]);
    const Index *left = index_sub(a, rewrite_index(r, nest_extent(sum)), grid.axes[0]);
    Instr *branch = ir_begin_if(b, ir_nonnegative(b, index_offset(a, left, -1)));
    rewrite_block(r, sum->blocks[0]);
    ValueList term = rewrite_values(r, sum->blocks[0]->yields);
    term = ir_end_if(b, branch, term, VALUES(b->c, ir_int(b, term.items[0]->type.dtype, 0)));
    rewrite_bind(r, sum->results.items[0], ir_end_grid(b, &grid, term.items[0], COMBINE_SUM));
}

Function *box_triangles(const Function *f) {
    return rewrite_cpu_where(f, is_triangular_product, box, f->algebra);
}

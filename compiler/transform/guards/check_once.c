// Every row of `x[:, columns]` would check the same list of positions, and a check of `ids[i]`
// would keep `sum(e[ids[i], k] * w[k, j] for k)` from being a matrix product. This makes such
// checks once, ahead of the nest.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

enum { MANY_STEPS = 16, DEEPEST_FACTOR = 4 };

typedef struct {
    Compiler *c;
    const Instr *root;
    bool takes_all; // Otherwise only the checks that each of the root's steps repeats.
} Checks;

static bool varies_with(Compiler *c, const Instr *check, const Instr *nest) {
    VEC_EACH (operand, check->operands)
        if (value_varies_with(c, operand, nest)) return true;
    return false;
}

// Each step must make it as often as the others do.
static bool goes_ahead(const void *checks, const Instr *check) {
    const Checks *x = checks;
    if (check->kind != IR_CHECK) return false;
    for (const Instr *owner = check->parent->owner; owner != x->root; owner = owner->parent->owner)
        if (owner->kind != IR_NEST || index_inside(nest_extent(owner), x->root)) return false;
    return x->takes_all || !varies_with(x->c, check, x->root);
}

static bool only_checks(const Instr *nest) {
    return nest->kind == IR_NEST && nest->traits & MAY_FAIL &&
           !(nest->traits & (HAS_WRITES | HAS_EFFECTS));
}

static bool repeats_checks(const void *checks, const Instr *nest) {
    Checks x = {((const Checks *)checks)->c, nest, false};
    return only_checks(nest) && nest_steps(nest) >= MANY_STEPS && instr_any(nest, goes_ahead, &x) &&
           !contraction_within(x.c, nest) && !contraction_around(x.c, nest);
}

// Whether one of the term's factors is used again along `ignored`, and changes along `own`.
static bool has_factor(Compiler *c, const Value *term, const Instr *own, const Instr *ignored,
                       int depth) {
    if (!value_varies_with(c, term, ignored)) return value_varies_with(c, term, own);
    if (!depth || !value_op(term, OP_MUL)) return false;
    return has_factor(c, term->def->operands.items[0], own, ignored, depth - 1) ||
           has_factor(c, term->def->operands.items[1], own, ignored, depth - 1);
}

static bool is_long_nest(const Instr *instr) {
    return instr && instr->kind == IR_NEST && nest_steps(instr) >= MANY_STEPS;
}

static bool multiplies_matrices(const void *checks, const Instr *sum) {
    const Checks *x = checks;
    const Instr *columns = sum->parent->owner;
    if (!nest_is(sum, COMBINE_SUM) || !is_long_nest(sum) || !is_long_nest(columns)) return false;
    const Value *term = sum->blocks[0]->yields.items[0];
    if (!value_op(term, OP_MUL)) return false;
    for (const Instr *rows = columns; rows != x->root && sum != x->root;) {
        rows = rows->parent->owner;
        if (is_long_nest(rows) && has_factor(x->c, term, rows, columns, DEEPEST_FACTOR) &&
            has_factor(x->c, term, columns, rows, DEEPEST_FACTOR))
            return true;
    }
    return false;
}

// Or goes ahead with a reduction, which would then be done twice.
static bool stays_behind(const void *checks, const Instr *instr) {
    if (instr->kind != IR_CHECK) return false;
    for (const Block *block = instr->parent; instr_contains(((const Checks *)checks)->root, block);
         block = block->parent)
        VEC_EACH (earlier, block->instrs) {
            if (earlier == instr || instr_contains(earlier, instr->parent)) break;
            if (!instr_is_light(earlier)) return true;
        }
    return !goes_ahead(checks, instr);
}

static bool checks_hide_product(const void *checks, const Instr *nest) {
    Checks x = {((const Checks *)checks)->c, nest, true};
    return only_checks(nest) && instr_any(nest, multiplies_matrices, &x) &&
           !instr_any(nest, stays_behind, &x);
}

// One step will do of a nest that the check ignores.
static void open_nests(Rewriter *r, const Checks *x, const Instr *check, const Instr *nest) {
    Algebra *a = r->b.algebra;
    if (nest != x->root) open_nests(r, x, check, nest->parent->owner);
    const Index *steps = rewrite_index(r, nest_extent(nest));
    if (!varies_with(x->c, check, nest)) steps = index_min(a, steps, index_const(a, 1));
    rewrite_bind_axis(r, nest, index_var(a, nest_axis(ir_begin_nest(&r->b, steps, NULL))));
}

static void make_checks(Rewriter *r, const Checks *x, const Block *block) {
    Builder *b = &r->b;
    VEC_EACH (instr, block->instrs) {
        if (instr->kind == IR_NEST) make_checks(r, x, instr->blocks[0]);
        if (!goes_ahead(x, instr)) continue;
        const Block *outside = b->block;
        rewrite_forget(r, x->root);
        open_nests(r, x, instr, block->owner);
        VEC_EACH (operand, instr->operands) rewrite_slice(r, x->root, operand);
        rewrite_copy(r, instr);
        while (b->block != outside) ir_end_nest_here(b, b->block->owner);
    }
}

static bool drop_check(Rewriter *r, const Instr *instr) { return goes_ahead(r->pass, instr); }

static void check_ahead(Rewriter *r, const Instr *root) {
    Checks x = {r->b.c, root, ((const Checks *)r->pass)->takes_all};
    make_checks(r, &x, root->blocks[0]);
    Rewriter unchecked = rewrite_with(r, drop_check, &x);
    rewrite_copy(&unchecked, root);
}

Function *check_once(const Function *f) {
    return rewrite_cpu_where(f, repeats_checks, check_ahead, &(Checks){.c = f->algebra->c});
}

Function *check_ahead_of_products(const Function *f) {
    Checks all = {.c = f->algebra->c, .takes_all = true};
    return rewrite_cpu_where(f, checks_hide_product, check_ahead, &all);
}

// Every row of `x[:, columns]` would check the same list of positions. This makes such checks once,
// ahead of the nest.
#include "transform/passes.h"

#include "ir/contraction.h"
#include "ir/nest.h"
#include "ir/rewrite.h"

typedef struct {
    Compiler *c;
    const Instr *rows;
} Rows;

// Whether each step makes the check as often as the others do, on the same values.
static bool is_repeated(const void *rows, const Instr *check) {
    const Rows *x = rows;
    if (check->kind != IR_CHECK) return false;
    for (const Instr *owner = check->parent->owner; owner != x->rows; owner = owner->parent->owner)
        if (owner->kind != IR_NEST || index_inside(nest_extent(owner), x->rows)) return false;
    VEC_EACH (operand, check->operands)
        if (value_varies_with(x->c, operand, x->rows)) return false;
    return true;
}

static bool repeats_checks(const void *compiler, const Instr *nest) {
    enum { MANY_STEPS = 16 };
    Rows rows = {(Compiler *)compiler, nest};
    return nest->kind == IR_NEST && nest->traits & MAY_FAIL &&
           !(nest->traits & (HAS_WRITES | HAS_EFFECTS)) && nest_steps(nest) >= MANY_STEPS &&
           instr_any(nest, is_repeated, &rows) && !contraction_within(rows.c, nest) &&
           !contraction_around(rows.c, nest);
}

static bool drop_repeated(Rewriter *r, const Instr *instr) { return is_repeated(r->pass, instr); }

static void open_nests(Rewriter *r, const Instr *rows, const Instr *innermost) {
    if (innermost == rows) return;
    open_nests(r, rows, innermost->parent->owner);
    rewrite_open_nest(r, innermost);
}

static void make_checks(Rewriter *r, const Rows *x, const Block *block) {
    Builder *b = &r->b;
    VEC_EACH (instr, block->instrs) {
        if (instr->kind == IR_NEST) make_checks(r, x, instr->blocks[0]);
        if (!is_repeated(x, instr)) continue;
        const Block *outside = b->block;
        rewrite_forget(r, x->rows);
        open_nests(r, x->rows, block->owner);
        VEC_EACH (operand, instr->operands) rewrite_slice(r, x->rows, operand);
        rewrite_copy(r, instr);
        while (b->block != outside) ir_end_nest_here(b, b->block->owner);
    }
}

static void check_ahead(Rewriter *r, const Instr *rows) {
    Builder *b = &r->b;
    Algebra *a = b->algebra;
    const Index *steps = index_min(a, rewrite_index(r, nest_extent(rows)), index_const(a, 1));
    Instr *first = ir_begin_nest(b, steps, NULL);
    make_checks(r, &(Rows){b->c, rows}, rows->blocks[0]);
    ir_end_nest_here(b, first);
    Rewriter unchecked = *r;
    unchecked.visit = drop_repeated;
    unchecked.pass = &(Rows){r->b.c, rows};
    rewrite_copy(&unchecked, rows);
}

Function *check_once(const Function *f) {
    return rewrite_cpu_where(f, repeats_checks, check_ahead, f->algebra->c);
}

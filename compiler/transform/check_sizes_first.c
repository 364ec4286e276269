// Checks of sizes stand wherever they were needed. Those that need only the parameters go to the
// function's start: there they part no nests, and sizes that they equate can be taken as one.
#include "transform/passes.h"

#include "ir/overflow.h"
#include "ir/rewrite.h"

static bool follows_from_parameters(Compiler *c, const Instr *instr) {
    ValueList used = instr_free_values(c, instr);
    VEC_EACH (value, used) {
        const Instr *def = value->def;
        if (!def) continue;
        bool is_arithmetic = def->kind == IR_OP || def->kind == IR_CAST || def->kind == IR_CONST ||
                             def->kind == IR_INDEX || def->kind == IR_NONNEG;
        if (!is_arithmetic || !follows_from_parameters(c, def)) return false;
    }
    return true;
}

static void copy_with_inputs(Rewriter *r, const Instr *instr) {
    ValueList used = instr_free_values(r->b.c, instr);
    VEC_EACH (value, used)
        if (!rewrite_is_bound(r, value)) copy_with_inputs(r, value->def);
    rewrite_copy(r, instr);
}

// The builder then drops each where it stood, as one that it has seen.
Function *check_sizes_first(const Function *f) {
    Compiler *c = f->algebra->c;
    InstrList late = {0};
    bool follows_nest = false;
    VEC_EACH (instr, f->body->instrs) {
        follows_nest |= instr->blocks[0] != NULL;
        if (follows_nest && instr_forbids_wrapping(instr) && follows_from_parameters(c, instr))
            VEC_PUSH(c, late, instr);
    }
    if (!late.count) return (Function *)f;
    Rewriter r = rewrite_begin(f, NULL, NULL);
    VEC_EACH (check, late) copy_with_inputs(&r, check);
    return rewrite_end(&r);
}

// Of a check that two sizes agree, their difference; or else NULL.
static const Index *checked_difference(Algebra *a, const Instr *instr) {
    const Instr *both = instr->kind == IR_CHECK ? value_op(instr->operands.items[0], OP_AND) : NULL;
    if (!both) return NULL;
    const Instr *above = value_def(both->operands.items[0], IR_NONNEG),
                *below = value_def(both->operands.items[1], IR_NONNEG);
    if (!above || !below) return NULL;
    const Index *difference = above->indices.items[0];
    return index_is(index_add(a, difference, below->indices.items[0]), 0) ? difference : NULL;
}

static bool is_size_parameter(const Value *x) {
    return x && !x->def && !x->block->owner && x->low && index_is(x->low, 0);
}

// A difference of 0 may say that one size parameter equals an earlier one, or a constant. Gives
// that, and sets `size`; or gives NULL.
static const Index *solve_for_size(Algebra *a, const Index *difference, Value **size) {
    for (int i = 0; i < 2 * difference->value_count; i++) {
        *size = difference->values[i / 2];
        const Index *other =
            index_add(a, index_var(a, *size), index_scale(a, difference, i % 2 ? 1 : -1));
        const Value *earlier = index_as_var(other);
        bool will_do = index_is_const(other)
                           ? other->constant >= 0
                           : is_size_parameter(earlier) && earlier->id < (*size)->id;
        if (will_do && is_size_parameter(*size)) return other;
    }
    return NULL;
}

static void check_and_equate(Rewriter *r, const Instr *check) {
    Algebra *a = r->b.algebra;
    copy_with_inputs(r, check);
    Value *size;
    const Index *other = solve_for_size(a, rewrite_index(r, checked_difference(a, check)), &size);
    if (!other) return;
    VEC_EACH (param, r->from->body->params)
        if (rewrite_value(r, param) == size) rewrite_bind(r, param, ir_index(&r->b, other));
}

// Nests merge only if they have one extent, and unnamed sizes that must agree are still two. What
// the function prints or draws before such a check must happen even if that fails.
Function *equate_sizes(const Function *f) {
    Algebra *a = f->algebra;
    InstrList checks = {0};
    VEC_EACH (instr, f->body->instrs) {
        if (instr->traits & HAS_EFFECTS) break;
        const Index *difference = checked_difference(a, instr);
        if (difference && solve_for_size(a, difference, &(Value *){0}) &&
            follows_from_parameters(a->c, instr))
            VEC_PUSH(a->c, checks, instr);
    }
    if (!checks.count) return (Function *)f;
    Rewriter r = rewrite_begin(f, NULL, NULL);
    VEC_EACH (check, checks) check_and_equate(&r, check);
    return rewrite_end(&r);
}

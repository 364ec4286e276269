// A subscript such as `if j == 0 { N - 1 } else { j - 1 }` is opaque to the index algebra, so it
// would be checked and gathered at every step. Here the choice becomes a branch around the read or
// the check. Each side then has a plain subscript, and a loop can be cut where the side changes.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

enum { MOST_SIDES = 9 };

// A choice that the subscripts hold, or NULL.
static Value *choice_in(IndexList subscripts) {
    VEC_EACH (x, subscripts)
        for (int i = 0; i < x->value_count; i++)
            if (value_chooses_position(x->values[i])) return x->values[i];
    return NULL;
}

static IndexList on_side(Algebra *a, IndexList subscripts, Value *choice, int side) {
    const Index *chosen = ir_as_index(a, choice->def->operands.items[1 + side]);
    IndexList settled = {0};
    VEC_EACH (x, subscripts) VEC_PUSH(a->c, settled, index_substitute(a, x, choice, chosen));
    return settled;
}

// It stops counting once there are more than `room`.
static int count_sides(Algebra *a, IndexList subscripts, int room) {
    Value *choice = choice_in(subscripts);
    if (!choice || room < 1) return 1;
    int first = count_sides(a, on_side(a, subscripts, choice, 0), room - 1);
    return first + count_sides(a, on_side(a, subscripts, choice, 1), room - first);
}

static bool tests_data(const Value *x, int depth) {
    if (value_def(x, IR_NONNEG)) return !index_is_position(x->def->indices.items[0]);
    if (x->type.dtype == DT_I64 && !value_op(x, OP_SELECT)) return false; // It is a position.
    if (!depth || !value_def(x, IR_OP) || op_info[x->def->op].gives_bool) return true;
    VEC_EACH (part, x->def->operands)
        if (tests_data(part, depth - 1)) return true;
    return false;
}

// A branch on data suits lanes, but the steps of a loop would often mispredict it.
static bool would_mispredict(const Instr *instr) {
    enum { DEEPEST = 6 };
    const Instr *around = instr->parent->owner;
    while (around && around->kind != IR_NEST && around->kind != IR_LOOP)
        around = around->parent->owner;
    if (!around || around->kind == IR_NEST) return false;
    IndexList subscripts = instr_subscripts(instr);
    VEC_EACH (x, subscripts)
        for (int i = 0; i < x->value_count; i++)
            if (value_chooses_position(x->values[i]) && tests_data(x->values[i], DEEPEST))
                return true;
    return false;
}

static bool holds_choices(const void *algebra, const Instr *instr) {
    int sides = count_sides((Algebra *)algebra, instr_subscripts(instr), MOST_SIDES);
    return sides > 1 && sides <= MOST_SIDES && !would_mispredict(instr);
}

static ValueList copy_with(Rewriter *r, const Instr *old, IndexList subscripts) {
    Builder *b = &r->b;
    Value *choice = choice_in(subscripts);
    if (choice) {
        Instr *branch = ir_begin_if(b, choice->def->operands.items[0]);
        ValueList first = copy_with(r, old, on_side(b->algebra, subscripts, choice, 0));
        b->block = branch->blocks[1];
        ValueList second = copy_with(r, old, on_side(b->algebra, subscripts, choice, 1));
        return ir_end_if(b, branch, first, second);
    }
    ValueList operands = rewrite_values(r, old->operands);
    if (old->kind == IR_READ) return VALUES(b->c, ir_read(b, operands.items[0], subscripts.items));
    ir_check(b, ir_nonnegative(b, subscripts.items[0]), old->text, values_after_first(operands));
    return (ValueList){0};
}

static void branch_around(Rewriter *r, const Instr *old) {
    rewrite_bind_all(r, old->results, copy_with(r, old, rewrite_indices(r, instr_subscripts(old))));
}

Function *branch_on_choices(const Function *f) {
    return rewrite_where(f, holds_choices, branch_around, f->algebra);
}

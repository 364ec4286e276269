// Takes bounds checks out of their nests. A bound that is linear in an axis holds at every step if
// it holds at the worst one, or if there are no steps.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

// A check that `bound >= 0`, on its way out.
typedef struct {
    const Index *bound;
    IndexList last_steps; // The last step of each nest that it has left; negative if there is none.
    IndexList shown;      // For each value of the message, its index, or NULL if it is no i64.
    Block *block;
} Hoisted;

static bool only_axis_inside(const Index *x, const Instr *nest) {
    for (int i = 0; x && i < x->value_count; i++)
        if (x->values[i] != nest_axis(nest) && instr_contains(nest, x->values[i]->block))
            return false;
    return true;
}

// How the bound grows along the nest that `h` is in, or NULL if it cannot leave that.
static const Index *exit_stride(Algebra *a, const Hoisted *h, ValueList values) {
    const Instr *nest = h->block->owner;
    if (!nest || nest->kind != IR_NEST || !only_axis_inside(h->bound, nest)) return NULL;
    VEC_EACH (last, h->last_steps)
        if (index_inside(last, nest)) return NULL;
    for (int i = 0; i < values.count; i++) {
        bool is_inside = instr_contains(nest, values.items[i]->block);
        if (h->shown.items[i] ? !only_axis_inside(h->shown.items[i], nest) : is_inside) return NULL;
    }
    const Index *stride = index_stride(a, h->bound, nest_axis(nest));
    return stride && index_is_const(stride) ? stride : NULL;
}

static void leave_nest(Algebra *a, Hoisted *h, bool at_last_step) {
    const Instr *nest = h->block->owner;
    const Index *last = index_offset(a, nest_extent(nest), -1);
    const Index *step = at_last_step ? last : index_const(a, 0);
    h->bound = index_substitute(a, h->bound, nest_axis(nest), step);
    for (int i = 0; i < h->shown.count; i++)
        if (h->shown.items[i])
            h->shown.items[i] = index_substitute(a, h->shown.items[i], nest_axis(nest), step);
    VEC_PUSH(a->c, h->last_steps, last);
    h->block = h->block->parent;
}

static void check_at_one_end(Rewriter *r, const Instr *check, bool worst) {
    Builder *b = &r->b;
    ValueList values = rewrite_values(r, check->operands);
    values = ir_values(b->c, values.items + 1, values.count - 1);
    Hoisted h = {.bound = rewrite_index(r, check->operands.items[0]->def->indices.items[0])};
    Block *inner = h.block = b->block;
    VEC_EACH (value, values) {
        bool is_index = value->type.dtype == DT_I64 && !value->type.rank;
        VEC_PUSH(b->c, h.shown, is_index ? ir_as_index(b->algebra, value) : NULL);
    }
    for (const Index *stride; (stride = exit_stride(b->algebra, &h, values));)
        leave_nest(b->algebra, &h, (stride->constant < 0) == worst);
    b->block = h.block;
    Value *holds = ir_nonnegative(b, h.bound);
    VEC_EACH (last, h.last_steps)
        holds = ir_binary(b, OP_OR, holds, ir_unary(b, OP_NOT, ir_nonnegative(b, last)));
    for (int i = 0; i < values.count; i++)
        if (h.shown.items[i]) values.items[i] = ir_index(b, h.shown.items[i]);
    ir_check(b, holds, check->text, values);
    b->block = inner;
}

static bool is_bounds_check_in_nest(const void *unused, const Instr *instr) {
    (void)unused;
    const Instr *nest = instr->parent->owner;
    if (instr->kind != IR_CHECK || !nest || nest->kind != IR_NEST) return false;
    const Instr *condition = value_def(instr->operands.items[0], IR_NONNEG);
    return condition && only_axis_inside(condition->indices.items[0], nest);
}

static void hoist(Rewriter *r, const Instr *check) {
    // Data of any size may wrap around between the two ends, so then both are checked.
    const Index *bound = check->operands.items[0]->def->indices.items[0];
    bool may_wrap = false;
    for (int i = 0; i < bound->value_count; i++) may_wrap |= !bound->values[i]->low;
    if (may_wrap) check_at_one_end(r, check, false);
    check_at_one_end(r, check, true);
}

Function *hoist_checks(const Function *f) {
    return rewrite_where(f, is_bounds_check_in_nest, hoist, NULL);
}

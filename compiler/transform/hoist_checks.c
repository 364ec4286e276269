// Takes checks out of their nests, and out of loops that are sure to reach their ends. A bound that
// is linear in an axis holds at every step if it holds at the worst one, or if there are no steps.
// So does any condition that is the same at each, as that two unnamed sizes agree.
#include "transform/passes.h"

#include "ir/nest.h"
#include "ir/rewrite.h"

#include <stdlib.h>

// No tensor is so long, and a bound can move this far in each of many nests without wrapping.
#define FARTHEST (INT64_C(1) << 56)

// A check on its way out: of `condition`, or if that is NULL, that `bound >= 0`.
typedef struct {
    Value *condition;
    const Index *bound;
    IndexList last_steps; // The last step of each nest that it has left; negative if there is none.
    IndexList shown;      // For each value of the message, its index, or NULL if it is no i64.
    Block *block;
} Hoisted;

// What a loop prints before the step that fails must still be printed.
static bool takes_every_step(const Instr *old) {
    return old &&
           (old->kind == IR_NEST || (loop_runs_to_limit(old) && !(old->traits & HAS_EFFECTS)));
}

static bool only_axis_inside(const Index *x, const Instr *nest) {
    for (int i = 0; x && i < x->value_count; i++)
        if (x->values[i] != nest_axis(nest) && instr_contains(nest, x->values[i]->block))
            return false;
    return true;
}

// Whether the bound is `room - (axis + offset) // n`, which falls as `room - axis` does, only
// slower.
static bool falls_by_quotient(Algebra *a, const Index *bound, const Instr *nest) {
    if (nest->kind != IR_NEST || !index_is_bounded(bound)) return false;
    for (int t = 0; t < bound->term_count; t++) {
        const Atom *atom = bound->terms[t].atoms[0];
        if (atom->kind != ATOM_DIV || !index_is_const(atom->right) || atom->right->constant < 1)
            continue;
        const Index *offset = index_sub(a, atom->left, index_var(a, nest_axis(nest)));
        const Index *room = index_add(a, bound, index_div(a, atom->left, atom->right));
        if (index_is_const(offset) && !index_mentions(room, nest_axis(nest))) return true;
    }
    return false;
}

// How the bound grows along the nest that `h` is in, or NULL if it cannot leave that.
static const Index *exit_stride(Algebra *a, const Hoisted *h, ValueList values) {
    const Instr *nest = h->block->owner;
    if (!only_axis_inside(h->bound, nest)) return NULL;
    if (h->condition && instr_contains(nest, h->condition->block)) return NULL;
    VEC_EACH (last, h->last_steps)
        if (index_inside(last, nest)) return NULL;
    for (int i = 0; i < values.count; i++) {
        bool is_inside = instr_contains(nest, values.items[i]->block);
        if (h->shown.items[i] ? !only_axis_inside(h->shown.items[i], nest) : is_inside) return NULL;
    }
    if (falls_by_quotient(a, h->bound, nest)) return index_const(a, -1);
    const Index *stride = index_stride(a, h->bound, nest_axis(nest));
    if (!stride || !index_is_const(stride)) return NULL;
    return stride->constant >= -FARTHEST && stride->constant <= FARTHEST ? stride : NULL;
}

// Negative if there is none. A loop's limit may be any number.
static const Index *last_step(Algebra *a, const Instr *nest) {
    const Index *steps = nest_extent(nest);
    return index_offset(a, nest->kind == IR_LOOP ? index_max(a, steps, index_const(a, 0)) : steps,
                        -1);
}

// A subscript that goes on for long enough could wrap around into its range again. It is out of
// range well before that.
static const Index *before_wrapping(Algebra *a, const Index *step, int64_t stride) {
    return stride ? index_min(a, step, index_const(a, FARTHEST / llabs(stride))) : step;
}

// The step at which a bound that does not always hold first fails.
static const Index *first_failure(Algebra *a, const Index *bound, Value *axis, int64_t stride) {
    const Index *zero = index_const(a, 0);
    if (stride >= 0) return zero;
    const Index *room =
        index_div(a, index_substitute(a, bound, axis, zero), index_const(a, -stride));
    return index_max(a, index_offset(a, room, 1), zero);
}

// A nest's steps have no order, so its message shows the worst.
static void leave_nest(Algebra *a, Hoisted *h, int64_t stride, bool at_worst) {
    const Instr *nest = h->block->owner;
    Value *axis = nest_axis(nest);
    const Index *last = last_step(a, nest);
    const Index *step =
        (stride < 0) == at_worst ? before_wrapping(a, last, stride) : index_const(a, 0);
    const Index *shown = nest->kind == IR_LOOP ? first_failure(a, h->bound, axis, stride) : step;
    h->bound = index_substitute(a, h->bound, axis, step);
    for (int i = 0; i < h->shown.count; i++)
        if (h->shown.items[i])
            h->shown.items[i] = index_substitute(a, h->shown.items[i], axis, shown);
    VEC_PUSH(a->c, h->last_steps, last);
    h->block = h->block->parent;
}

// A new loop is not complete yet, so we ask the one around `check` that it is a copy of.
static bool may_leave(Rewriter *r, const Instr *check, const Instr *owner) {
    if (!owner || owner->kind != IR_LOOP) return takes_every_step(owner);
    const Instr *old = check->parent->owner;
    while (old->kind != IR_LOOP || rewrite_value(r, nest_axis(old)) != nest_axis(owner))
        old = old->parent->owner;
    return takes_every_step(old);
}

static const Index *checked_bound(const Instr *check) {
    const Instr *condition = value_def(check->operands.items[0], IR_NONNEG);
    return condition ? condition->indices.items[0] : NULL;
}

static void check_at_one_end(Rewriter *r, const Instr *check, bool worst) {
    Builder *b = &r->b;
    ValueList values = rewrite_values(r, check->operands);
    const Index *bound = checked_bound(check);
    Hoisted h = {.condition = bound ? NULL : values.items[0],
                 .bound = bound ? rewrite_index(r, bound) : index_const(b->algebra, 0)};
    values = ir_values(b->c, values.items + 1, values.count - 1);
    Block *inner = h.block = b->block;
    VEC_EACH (value, values) {
        bool is_index = value->type.dtype == DT_I64 && !value->type.rank;
        VEC_PUSH(b->c, h.shown, is_index ? ir_as_index(b->algebra, value) : NULL);
    }
    while (may_leave(r, check, h.block->owner)) {
        const Index *stride = exit_stride(b->algebra, &h, values);
        if (!stride) break;
        leave_nest(b->algebra, &h, stride->constant, worst);
    }
    b->block = h.block;
    Value *holds = h.condition ? h.condition : ir_nonnegative(b, h.bound);
    VEC_EACH (last, h.last_steps)
        holds = ir_binary(b, OP_OR, holds, ir_unary(b, OP_NOT, ir_nonnegative(b, last)));
    for (int i = 0; i < values.count; i++)
        if (h.shown.items[i]) values.items[i] = ir_index(b, h.shown.items[i]);
    ir_check(b, holds, check->text, values);
    b->block = inner;
}

static bool may_hoist(const void *unused, const Instr *instr) {
    (void)unused;
    const Instr *nest = instr->parent->owner;
    if (instr->kind != IR_CHECK || !takes_every_step(nest)) return false;
    const Index *bound = checked_bound(instr);
    return bound ? only_axis_inside(bound, nest)
                 : !instr_contains(nest, instr->operands.items[0]->block);
}

static void hoist(Rewriter *r, const Instr *check) {
    // Data of any size may wrap around between the two ends, so then both are checked.
    const Index *bound = checked_bound(check);
    bool may_wrap = false;
    for (int i = 0; bound && i < bound->value_count; i++) may_wrap |= !bound->values[i]->low;
    if (may_wrap) check_at_one_end(r, check, false);
    check_at_one_end(r, check, true);
}

Function *hoist_checks(const Function *f) { return rewrite_where(f, may_hoist, hoist, NULL); }

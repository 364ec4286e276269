#include "transform/windows/interior.h"

#include "ir/nest.h"

#include <stdlib.h>

typedef struct {
    Algebra *algebra;
    const Instr *nest;
    IndexList conditions;
} Interior;

// An offset from a table of constants has a range, and so counts as a window's axis does.
static const Index *without_offset(void *algebra, Value *value) {
    return value_def(value, IR_READ) && value->high ? index_const(algebra, 0) : NULL;
}

static bool is_plain(const Interior *in, const Index *x) {
    const Index *stride = index_stride(in->algebra, x, nest_axis(in->nest));
    if (!index_is_bounded(x) || !stride || !index_is_const(stride)) return false;
    return !index_uses_results(x, in->nest) ||
           !index_uses_results(index_rewrite(in->algebra, x, without_offset, in->algebra),
                               in->nest);
}

static const Index *in_interior(Interior *in, const Index *x);

// The least that `x` comes to over the axes of the windows that are inside the nest, or NULL.
static const Index *least_in_step(Interior *in, const Index *x) {
    Algebra *a = in->algebra;
    for (int i = 0; i < x->value_count; i++) {
        Value *axis = x->values[i];
        if (axis == nest_axis(in->nest) || !instr_contains(in->nest, axis->block)) continue;
        const Index *stride = index_stride(a, x, axis);
        if (!stride || !index_is_const(stride) || !axis->high) return NULL;
        const Index *worst = stride->constant < 0 ? in_interior(in, axis->high) : axis->low;
        return least_in_step(in, index_substitute(a, x, axis, worst));
    }
    return is_plain(in, x) ? x : NULL;
}

typedef struct {
    const Interior *in;
    int64_t step;
} Guess;

static const Index *guess_value(void *data, Value *value) {
    const Guess *g = data;
    Algebra *a = g->in->algebra;
    return index_const(a, value == nest_axis(g->in->nest)
                              ? g->step
                              : (int64_t)index_estimate(index_var(a, value)));
}

// Whether `x >= 0` is likely at all the steps but those near the ends.
static bool mostly_holds(const Interior *in, const Index *x) {
    for (int eighths = 1; eighths < 8; eighths += 6) {
        Guess guess = {in, (int64_t)(nest_steps(in->nest) / 8 * eighths)};
        if (index_rewrite(in->algebra, x, guess_value, &guess)->constant < 0) return false;
    }
    return true;
}

// Of conditions that differ by a constant, the strictest is enough. A window as long as the row
// has no interior.
static void require(Interior *in, const Index *bound) {
    const Index *x = least_in_step(in, bound);
    if (!x || index_nonnegative(in->algebra, x) || (x != bound && !mostly_holds(in, x))) return;
    for (int i = 0; i < in->conditions.count; i++) {
        const Index *slack = index_sub(in->algebra, x, in->conditions.items[i]);
        if (!index_is_const(slack)) continue;
        if (slack->constant < 0) in->conditions.items[i] = x;
        return;
    }
    VEC_PUSH(in->algebra->c, in->conditions, x);
}

static const Index *extreme_in_interior(Interior *in, AtomKind kind, const Index *moving,
                                        const Index *other) {
    Algebra *a = in->algebra;
    const Index *lead = index_scale(a, index_sub(a, other, moving), kind == ATOM_MAX ? 1 : -1);
    bool is_other = mostly_holds(in, lead);
    require(in, is_other ? lead : index_scale(a, lead, -1));
    return is_other ? other : moving;
}

// What the atom is in the interior, or NULL if that is no simpler.
static const Index *atom_in_interior(void *data, const Atom *atom) {
    Interior *in = data;
    Algebra *a = in->algebra;
    if (atom->kind == ATOM_VALUE || atom->kind == ATOM_DIV) return NULL;
    const Index *x = in_interior(in, atom->left), *y = in_interior(in, atom->right);
    bool swaps = atom->kind != ATOM_MOD && index_mentions(y, nest_axis(in->nest));
    const Index *moving = swaps ? y : x, *fixed = swaps ? x : y;
    if (!index_mentions(moving, nest_axis(in->nest)) || !is_plain(in, moving) ||
        !is_plain(in, fixed))
        return NULL;
    if (atom->kind != ATOM_MOD) return extreme_in_interior(in, atom->kind, moving, fixed);
    if (index_mentions(fixed, nest_axis(in->nest))) return NULL;
    if (index_estimate(fixed) < nest_steps(in->nest) / 2) return NULL;
    if (index_estimate(moving) >= index_estimate(fixed)) moving = index_sub(a, moving, fixed);
    require(in, moving);
    require(in, index_offset(a, index_sub(a, fixed, moving), -1));
    return moving;
}

static const Index *in_interior(Interior *in, const Index *x) {
    return index_is_polynomial(x) ? x : index_rewrite_atoms(in->algebra, x, atom_in_interior, in);
}

// A test of where a window's element lies, which has one outcome in the interior.
static void note_guard(Interior *in, const Index *x) {
    Algebra *a = in->algebra;
    if (x == index_at_step_start(a, x, in->nest) || !index_mentions(x, nest_axis(in->nest)) ||
        !is_plain(in, x))
        return;
    const Index *opposite = index_offset(a, index_scale(a, x, -1), -1);
    if (mostly_holds(in, x))
        require(in, x);
    else if (mostly_holds(in, opposite))
        require(in, opposite);
}

// A remainder that only undoes a reshape leaves no trace in a position.
static bool note_borders(const void *interior, const Instr *instr) {
    Algebra *a = ((const Interior *)interior)->algebra;
    if (instr->kind == IR_READ && index_is_polynomial(access_position(a, instr))) return false;
    if (instr->kind == IR_NONNEG) note_guard((Interior *)interior, instr->indices.items[0]);
    if (instr->kind == IR_READ || instr->kind == IR_NEST || instr->kind == IR_LOOP)
        VEC_EACH (index, instr->indices) in_interior((Interior *)interior, index);
    return false;
}

// Such a branch has dealt with the borders in its own way, or has been made for them here.
static bool tests_position(const Interior *in, const Value *condition) {
    if (value_def(condition, IR_NONNEG)) return is_plain(in, condition->def->indices.items[0]);
    if (!value_op(condition, OP_AND) && !value_op(condition, OP_OR) && !value_op(condition, OP_NOT))
        return false;
    VEC_EACH (part, condition->def->operands)
        if (tests_position(in, part)) return true;
    return false;
}

IndexList interior_find(Algebra *a, const Instr *nest) {
    Interior in = {a, nest, {0}};
    VEC_EACH (instr, nest->blocks[0]->instrs)
        if (instr->kind != IR_IF || !tests_position(&in, instr->operands.items[0]))
            instr_any(instr, note_borders, &in);
    return in.conditions;
}

const Index *condition_on_channels(Rewriter *r, const Instr *old, const Index *condition,
                                   const Index *position, int64_t count) {
    Algebra *a = r->b.algebra;
    int64_t stride = index_stride(a, condition, nest_axis(old))->constant;
    const Index *room =
        rewrite_index(r, index_substitute(a, condition, nest_axis(old), index_const(a, 0)));
    if (!stride) return room;
    room = index_scale(a, index_div(a, room, index_const(a, llabs(stride))), count);
    return stride > 0 ? index_add(a, room, position)
                      : index_offset(a, index_sub(a, room, position), count - 1);
}

// Reads whose subscripts hold a `//` or a `%` of the axis with the lanes, as in x[i // 2],
// scales[k // 64] and x[(j + shift) % N]. Most of their vectors need no gather.
#include "schedule/lower.h"

typedef struct {
    Algebra *algebra;
    const Plan *plan;
    Period period;
    bool is_mixed;
} Finder;

// Within a period a quotient stands still, and a remainder moves as what it is of.
static const Index *within_period(void *data, const Atom *atom) {
    Finder *f = data;
    if (atom->kind != ATOM_DIV && atom->kind != ATOM_MOD) return NULL;
    const Index *stride = plan_stride(f->algebra, f->plan, atom->left);
    if (!stride || !index_is(stride, 1) || plan_index_varies(f->plan, atom->right)) return NULL;
    f->is_mixed |=
        f->period.step && (f->period.step != atom->left || f->period.length != atom->right);
    f->period = (Period){.step = atom->left, .length = atom->right};
    return atom->kind == ATOM_MOD ? atom->left : index_const(f->algebra, 1);
}

static bool atom_varies(const Plan *plan, const Atom *atom) {
    if (atom->kind == ATOM_VALUE) return plan_varies(plan, atom->value);
    return plan_index_varies(plan, atom->left) || plan_index_varies(plan, atom->right);
}

// In `(j // 64) * j` the stride differs from period to period.
static bool multiplies_lanes(const Plan *plan, const Index *x) {
    for (int at = 0; at < x->term_count; at++) {
        const Term *term = &x->terms[at];
        int varying = 0;
        for (int i = 0; i < term->degree; i++) varying += atom_varies(plan, term->atoms[i]);
        if (varying > 1) return true;
    }
    return false;
}

Period plan_period(Algebra *a, const Plan *plan, const Index *position, int lanes) {
    enum { MANY_VECTORS = 3 };
    if (index_is_polynomial(position) || multiplies_lanes(plan, position)) return (Period){0};
    Finder f = {.algebra = a, .plan = plan};
    const Index *stride = plan_stride(a, plan, index_rewrite_atoms(a, position, within_period, &f));
    const Index *length = f.period.length;
    if (!length || f.is_mixed || !stride || !(index_is(stride, 0) || index_is(stride, 1)))
        return (Period){0};
    f.period.stride = (int)stride->constant;
    int64_t known = index_is_const(length) ? length->constant : 0;
    if (!f.period.stride && known > 1 && known < lanes && lanes % known == 0)
        f.period.repeats = (int)known;
    bool holds_vectors =
        (known > 0 && known % lanes == 0) || index_estimate(length) >= MANY_VECTORS * lanes;
    // Only what moves by one element from period to period can be spread out from a shorter load.
    if (f.period.repeats &&
        plan_index_varies(plan, index_sub(a, position, index_div(a, f.period.step, length))))
        return (Period){0};
    return f.period.repeats || holds_vectors ? f.period : (Period){0};
}

// Whether the lanes start a period that they repeat, or else all lie in one.
Step *period_suits_lanes(Lowering *l, Period period) {
    Step *late = lower_first_lane(l, index_mod(l->algebra, period.step, period.length));
    if (period.repeats) return emit_with(l->e, OP_EQ, late, 0);
    Step *end = emit_with(l->e, OP_ADD, late, l->lanes.count);
    return emit_binary(l->e, OP_LE, end, lower_index(l, period.length));
}

Step *period_load(Lowering *l, Period period, Step *first, DType t) {
    Emitter *e = l->e;
    int lanes = l->lanes.count, picks[MOST_LANES];
    if (!period.repeats)
        return emit_splat(e, emit_load(e, t, period.stride ? lanes : 1, first, NULL), lanes);
    for (int i = 0; i < lanes; i++) picks[i] = i / period.repeats;
    Step *few = emit_load(e, t, lanes / period.repeats, first, NULL);
    return emit_shuffle(e, few, few, picks, lanes);
}

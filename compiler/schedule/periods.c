// Reads whose subscripts hold a `//` or a `%` of the axis with the lanes, as in x[i // 2],
// scales[k // 64] and x[(j + shift) % N]. Most of their vectors need no gather.
#include "schedule/lower.h"

#include "ir/nest.h"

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

Period plan_period(Algebra *a, const Plan *plan, const Index *position, DType t, int lanes) {
    enum { MANY_VECTORS = 3, FEWEST_PICKING = 8 };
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
    if (!f.period.stride && known > 1 && !f.period.repeats && !holds_vectors &&
        dtype_bytes(t) == 4 && lanes >= FEWEST_PICKING)
        f.period.picked = (int)((known + lanes - 2) / known + 1);
    if (!f.period.repeats && !f.period.picked) return holds_vectors ? f.period : (Period){0};
    // Only what moves by one element from period to period can be spread out from a shorter load.
    const Index *rest = index_sub(a, position, index_div(a, f.period.step, length));
    return plan_index_varies(plan, rest) ? (Period){0} : f.period;
}

// Whether the lanes start a period that they repeat, or all lie in one, or have all the neighbours
// that they pick from.
Step *period_suits_lanes(Lowering *l, Period period, const Instr *read) {
    if (period.picked) {
        Type type = read->operands.items[0]->type;
        const Index *room = index_sub(l->algebra, index_product(l->algebra, type.sizes, type.rank),
                                      access_position(l->algebra, read));
        return emit_binary(l->e, OP_LE, emit_int(l->e, period.picked), lower_first_lane(l, room));
    }
    Step *late = lower_first_lane(l, index_mod(l->algebra, period.step, period.length));
    if (period.repeats) return emit_with(l->e, OP_EQ, late, 0);
    Step *end = emit_with(l->e, OP_ADD, late, l->lanes.count);
    return emit_binary(l->e, OP_LE, end, lower_index(l, period.length));
}

// The quotients are small enough for a product and a shift.
static Step *pick_neighbours(Lowering *l, Period period, Step *first, DType t) {
    enum { BITS = 20 };
    Emitter *e = l->e;
    Step *late = lower_first_lane(l, index_mod(l->algebra, period.step, period.length));
    Step *steps =
        emit_binary(e, OP_ADD, emit_cast(e, late, DT_I32), emit_iota(e, DT_I32, l->lanes.count));
    Step *scaled = emit_with(e, OP_MUL, steps, (1 << BITS) / period.length->constant + 1);
    Step *pick = emit_step(e, STEP_PICK, t, l->lanes.count,
                           STEPS(first, emit_with(e, OP_SHR, scaled, BITS)));
    pick->number = period.picked;
    return pick;
}

Step *period_load(Lowering *l, Period period, Step *first, DType t) {
    Emitter *e = l->e;
    int lanes = l->lanes.count, picks[MOST_LANES];
    if (period.picked) return pick_neighbours(l, period, first, t);
    if (!period.repeats)
        return emit_splat(e, emit_load(e, t, period.stride ? lanes : 1, first, NULL), lanes);
    for (int i = 0; i < lanes; i++) picks[i] = i / period.repeats;
    Step *few = emit_load(e, t, lanes / period.repeats, first, NULL);
    return emit_shuffle(e, few, few, picks, lanes);
}

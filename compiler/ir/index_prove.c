// Proves that a polynomial is not negative. The innermost atom is replaced by whichever of its
// bounds makes the polynomial smallest, until a constant is left; a known fact may be subtracted on
// the way. The search has a budget, and giving up only costs a run-time check.
#include "ir/index_internal.h"

#include "ir/ir.h"

#include <stdlib.h>

enum { STEP_BUDGET = 200, MOST_FACTS_USED = 2 };

typedef struct {
    Algebra *a;
    IndexList facts;
    int steps_left, facts_used;
} Prover;

static bool prove(Prover *p, const Index *x);

// Numbers this large may have wrapped, or may do so in the next step.
static bool is_too_large(const Index *x) {
    const int64_t limit = INT64_C(1) << 56;
    for (int t = 0; t < x->term_count; t++)
        if (x->terms[t].coefficient > limit || x->terms[t].coefficient < -limit) return true;
    return x->constant > limit || x->constant < -limit;
}

static int newest_value(const Index *x) {
    int newest = -1;
    for (int i = 0; i < x->value_count; i++)
        if (x->values[i]->id > newest) newest = x->values[i]->id;
    return newest;
}

// A value's bounds mention only older values, so taking the newest first makes progress.
static const Atom *innermost_atom(Algebra *a, const Index *x) {
    const Atom *best = NULL;
    int best_age = -1;
    for (int t = 0; t < x->term_count; t++)
        for (int i = 0; i < x->terms[t].degree; i++) {
            const Atom *atom = x->terms[t].atoms[i];
            int age = newest_value(index_of_atom(a, atom));
            if (!best || age > best_age || (age == best_age && atom->id > best->id)) {
                best = atom;
                best_age = age;
            }
        }
    return best;
}

static bool product_fits(const Index *x, const Index *y) {
    double largest[2] = {0, 0};
    for (int side = 0; side < 2; side++) {
        const Index *z = side ? y : x;
        largest[side] = (double)llabs(z->constant);
        for (int t = 0; t < z->term_count; t++)
            largest[side] += (double)llabs(z->terms[t].coefficient);
    }
    return largest[0] * largest[1] < 0x1p60;
}

static bool prove_with(Prover *p, Factoring parts, const Index *bound) {
    if (!bound || is_too_large(bound) || !product_fits(parts.factor, bound)) return false;
    return prove(p, index_add(p->a, index_mul(p->a, parts.factor, bound), parts.rest));
}

// Of whole numbers, 96 - 32 * q >= 0 says just what 3 - q >= 0 does, which loses less to rounding.
static Factoring in_lowest_terms(Algebra *a, Factoring parts) {
    if (!index_is_const(parts.factor) || !index_is_const(parts.rest)) return parts;
    int64_t size = llabs(parts.factor->constant), rest = parts.rest->constant;
    if (size < 2) return parts;
    return (Factoring){index_const(a, parts.factor->constant / size),
                       index_const(a, rest / size - (rest % size < 0))};
}

// With d the divisor, d * (n // d) lies in n - d + 1 .. n, and x >= 0 follows from d * x > -d.
static bool prove_quotient(Prover *p, Factoring parts, const Atom *atom, bool lowest) {
    Algebra *a = p->a;
    const Index *d = atom->right, *slack = index_offset(a, d, -1);
    if (index_is(d, 0) || !prove(p, d) || !product_fits(parts.rest, d)) return false;
    if (lowest && prove(p, atom->left) && prove(p, parts.rest)) return true;
    Factoring scaled = {parts.factor, index_add(a, index_mul(a, parts.rest, d), slack)};
    return prove_with(p, scaled, lowest ? index_sub(a, atom->left, slack) : atom->left);
}

static bool prove_at_bound(Prover *p, Factoring parts, const Atom *atom, bool lowest) {
    switch (atom->kind) {
    case ATOM_VALUE: return prove_with(p, parts, lowest ? atom->value->low : atom->value->high);
    case ATOM_DIV: return prove_quotient(p, in_lowest_terms(p->a, parts), atom, lowest);
    case ATOM_MOD:
        if (!prove(p, atom->right)) return false;
        if (lowest) return prove(p, parts.rest);
        return prove_with(p, parts, index_offset(p->a, atom->right, -1)) ||
               (prove(p, atom->left) && prove_with(p, parts, atom->left));
    case ATOM_MIN: break;
    case ATOM_MAX:
        if (lowest && atom_is_magnitude(p->a, atom) && prove(p, parts.rest)) return true;
    }
    bool needs_both = lowest == (atom->kind == ATOM_MIN);
    bool first = prove_with(p, parts, atom->left);
    return first == needs_both ? prove_with(p, parts, atom->right) : first;
}

// Subtracts the multiple of a fact that removes the atom.
static bool prove_by_fact(Prover *p, const Index *x, Factoring parts, const Atom *atom) {
    if (p->facts_used == MOST_FACTS_USED) return false;
    bool proved = false;
    p->facts_used++;
    for (int i = p->facts.count - 1; i >= 0 && !proved; i--) {
        const Index *fact = p->facts.items[i];
        const Index *weight = index_factor(p->a, fact, atom).factor;
        if (is_too_large(fact) || !(index_is(weight, 1) || index_is(weight, -1))) continue;
        const Index *times = index_mul(p->a, parts.factor, weight);
        proved = product_fits(times, fact) && prove(p, times) &&
                 prove(p, index_sub(p->a, x, index_mul(p->a, times, fact)));
    }
    p->facts_used--;
    return proved;
}

static bool prove(Prover *p, const Index *x) {
    if (index_is_const(x)) return x->constant >= 0;
    VEC_EACH (fact, p->facts)
        if (index_same_terms(fact, x)) return true;
    if (p->steps_left-- <= 0 || is_too_large(x)) return false;
    const Atom *atom = innermost_atom(p->a, x);
    Factoring parts = index_factor(p->a, x, atom);
    bool grows = prove(p, parts.factor);
    if ((grows || prove(p, index_scale(p->a, parts.factor, -1))) &&
        prove_at_bound(p, parts, atom, grows))
        return true;
    return prove_by_fact(p, x, parts, atom);
}

// A search makes hundreds of polynomials that nothing else will meet, so they are only drafts.
bool index_nonnegative_given(Algebra *a, const Index *x, IndexList facts) {
    Algebra drafts = {.c = a->c, .is_drafting = true};
    bool proved = prove(&(Prover){.a = &drafts, .facts = facts, .steps_left = STEP_BUDGET}, x);
    compiler_reuse_scratch(a->c);
    return proved;
}

bool index_nonnegative(Algebra *a, const Index *x) {
    return index_nonnegative_given(a, x, (IndexList){0});
}

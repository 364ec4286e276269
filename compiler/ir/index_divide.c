// Simplifies `//`, `%`, `min` and `max`, so that the divisions of a reshape cancel wherever the
// ranges allow. A divisor is taken to be non-zero: code that divides by zero never runs.
#include "ir/index_internal.h"

#include "ir/ir.h"

#include <stdlib.h>

static const Index *fold(Algebra *a, Op op, const Index *x, const Index *y) {
    Scalar sides[] = {{.i = x->constant}, {.i = y->constant}};
    return index_const(a, op_evaluate(op, DT_I64, sides).i);
}

static bool is_below(Algebra *a, const Index *x, const Index *limit) {
    return index_nonnegative(a, x) &&
           index_nonnegative(a, index_offset(a, index_sub(a, limit, x), -1));
}

// `term / by`, or NULL if that is not exact.
static const Index *divide_term(Algebra *a, Term term, Term by) {
    if (by.degree > term.degree || by.coefficient <= 0 || term.coefficient % by.coefficient)
        return NULL;
    Term quotient = {term.coefficient / by.coefficient, 0,
                     NEW_ARRAY(a->c, const Atom *, term.degree)};
    int matched = 0;
    for (int i = 0; i < term.degree; i++) {
        if (matched < by.degree && term.atoms[i] == by.atoms[matched])
            matched++;
        else
            quotient.atoms[quotient.degree++] = term.atoms[i];
    }
    return matched == by.degree ? index_of_term(a, quotient) : NULL;
}

// x = quotient * y + rest, where the rest need not be small.
typedef struct {
    const Index *quotient, *rest;
} Division;

static Division divide_terms(Algebra *a, const Index *x, const Index *y) {
    Term leading = y->term_count ? y->terms[0] : (Term){.coefficient = y->constant};
    Division d = {index_const(a, 0), x};
    for (int t = 0; t < d.rest->term_count;) {
        const Index *part = divide_term(a, d.rest->terms[t], leading);
        t = part ? 0 : t + 1;
        if (!part) continue;
        d.quotient = index_add(a, d.quotient, part);
        d.rest = index_sub(a, d.rest, index_mul(a, part, y));
    }
    return d;
}

// Moves whole divisors out of the rest. Sets `exact` if what is left lies in 0..y.
static Division divide(Algebra *a, const Index *x, const Index *y, bool *exact) {
    *exact = is_below(a, x, y);
    if (*exact) return (Division){index_const(a, 0), x};
    Division d = divide_terms(a, x, y);
    if (index_is_const(y) && y->constant > 0) {
        int64_t whole = fold(a, OP_FLOORDIV, index_const(a, d.rest->constant), y)->constant;
        d.quotient = index_offset(a, d.quotient, whole);
        d.rest = index_sub(a, d.rest, index_scale(a, y, whole));
    }
    *exact = index_is(d.rest, 0) || (d.rest != x && is_below(a, d.rest, y));
    // A divisor of several terms leaves a rest that is often longer than what it started from.
    bool is_monomial = y->term_count + (y->constant != 0) == 1;
    return *exact || is_monomial ? d : (Division){index_const(a, 0), x};
}

static int64_t common_divisor(int64_t x, int64_t y) { return y ? common_divisor(y, x % y) : x; }

// Finds a factor g of the constant `y` with x = g * quotient + rest and the rest in 0..g.
static int64_t shared_factor(Algebra *a, const Index *x, const Index *y, Division *d) {
    if (!index_is_const(y) || y->constant <= 1) return 0;
    for (int t = 0; t < x->term_count; t++) {
        int64_t g = common_divisor(y->constant, llabs(x->terms[t].coefficient % y->constant));
        if (g == 1 || g == y->constant) continue;
        bool exact;
        *d = divide(a, x, index_const(a, g), &exact);
        if (exact) return g;
    }
    return 0;
}

// The atom of that kind which `x` adds just once, if there is one.
static const Atom *added_atom(const Index *x, AtomKind kind) {
    for (int t = 0; t < x->term_count; t++) {
        const Term *term = &x->terms[t];
        if (term->degree == 1 && term->coefficient == 1 && term->atoms[0]->kind == kind)
            return term->atoms[0];
    }
    return NULL;
}

static const Index *divide_rest(Algebra *a, const Index *x, const Index *y) {
    Division d;
    int64_t g = shared_factor(a, x, y, &d);
    if (g) return index_div(a, d.quotient, index_const(a, y->constant / g));
    // (p + q // r) // y = (p * r + q) // (r * y)
    const Atom *inner = added_atom(x, ATOM_DIV);
    if (inner && index_estimate(inner->right) * index_estimate(y) < 0x1p40 &&
        index_nonnegative(a, inner->right) && index_nonnegative(a, y)) {
        const Index *p = index_sub(a, x, index_of_atom(a, inner));
        const Index *whole = index_add(a, index_mul(a, p, inner->right), inner->left);
        return index_compound(a, ATOM_DIV, whole, index_mul(a, inner->right, y));
    }
    return index_compound(a, ATOM_DIV, x, y);
}

const Index *index_div(Algebra *a, const Index *x, const Index *y) {
    if (index_is_const(y) && (index_is_const(x) || !y->constant)) return fold(a, OP_FLOORDIV, x, y);
    if (index_is(y, 1)) return x;
    if (index_is(y, -1)) return index_scale(a, x, -1); // As in the length of a reversed range.
    bool exact;
    Division d = divide(a, x, y, &exact);
    return exact ? d.quotient : index_add(a, d.quotient, divide_rest(a, d.rest, y));
}

const Index *index_mod(Algebra *a, const Index *x, const Index *y) {
    if (index_is_const(y) && (index_is_const(x) || !y->constant)) return fold(a, OP_MOD, x, y);
    bool exact;
    Division d = divide(a, x, y, &exact);
    if (exact) return d.rest;
    x = d.rest;
    int64_t g = shared_factor(a, x, y, &d);
    if (g) {
        const Index *high = index_mod(a, d.quotient, index_const(a, y->constant / g));
        return index_add(a, index_scale(a, high, g), d.rest);
    }
    // (p + q % (k * y)) % y = (p + q) % y
    const Atom *inner = added_atom(x, ATOM_MOD);
    if (inner && index_is(divide_terms(a, inner->right, y).rest, 0))
        return index_mod(a, index_add(a, index_sub(a, x, index_of_atom(a, inner)), inner->left), y);
    return index_compound(a, ATOM_MOD, x, y);
}

const Index *index_div_up(Algebra *a, const Index *x, const Index *y) {
    return index_div(a, index_offset(a, index_add(a, x, y), -1), y);
}

const Index *index_ceil_div(Algebra *a, const Index *x, int64_t n) {
    return index_div_up(a, x, index_const(a, n));
}

// A value of any size would overflow in the difference that compares the two sides.
bool index_is_bounded(const Index *x) {
    for (int i = 0; i < x->value_count; i++)
        if (!x->values[i]->low) return false;
    return true;
}

static const Index *extreme(Algebra *a, AtomKind kind, const Index *x, const Index *y) {
    if (index_is_const(x) && index_is_const(y))
        return fold(a, kind == ATOM_MIN ? OP_MIN : OP_MAX, x, y);
    if (x == y) return x;
    if (index_is_bounded(x) && index_is_bounded(y)) {
        if (index_nonnegative(a, index_sub(a, y, x))) return kind == ATOM_MIN ? x : y;
        if (index_nonnegative(a, index_sub(a, x, y))) return kind == ATOM_MIN ? y : x;
    }
    bool in_order = index_is_const(y) ||
                    (!index_is_const(x) && x->terms->atoms[0]->id <= y->terms->atoms[0]->id);
    return index_compound(a, kind, in_order ? x : y, in_order ? y : x);
}

const Index *index_min(Algebra *a, const Index *x, const Index *y) {
    return extreme(a, ATOM_MIN, x, y);
}

const Index *index_max(Algebra *a, const Index *x, const Index *y) {
    return extreme(a, ATOM_MAX, x, y);
}

const Index *index_apply(Algebra *a, AtomKind kind, const Index *left, const Index *right) {
    if (kind == ATOM_DIV) return index_div(a, left, right);
    if (kind == ATOM_MOD) return index_mod(a, left, right);
    return extreme(a, kind, left, right);
}

typedef struct {
    Algebra *a;
    IndexList facts;
} Given;

static bool is_at_most(const Given *given, const Index *x, const Index *y) {
    return index_nonnegative_given(given->a, index_sub(given->a, y, x), given->facts);
}

static const Index *settle_atom(void *data, const Atom *atom) {
    const Given *given = data;
    Algebra *a = given->a;
    if (atom->kind == ATOM_VALUE || !index_is_bounded(index_of_atom(a, atom))) return NULL;
    const Index *x = index_given(a, atom->left, given->facts),
                *y = index_given(a, atom->right, given->facts);
    // A quotient goes with its remainder, or else the two would no longer cancel in a position.
    if (atom->kind == ATOM_MOD || atom->kind == ATOM_DIV) {
        for (int i = 0; i < 3; i++) {
            int64_t wraps = i < 2 ? i : -1;
            const Index *rest = index_sub(a, x, index_scale(a, y, wraps));
            if (is_at_most(given, index_const(a, 0), rest) &&
                is_at_most(given, index_offset(a, rest, 1), y))
                return atom->kind == ATOM_MOD ? rest : index_const(a, wraps);
        }
        return NULL;
    }
    if (is_at_most(given, x, y)) return atom->kind == ATOM_MIN ? x : y;
    return is_at_most(given, y, x) ? atom->kind == ATOM_MIN ? y : x : NULL;
}

const Index *index_given(Algebra *a, const Index *x, IndexList facts) {
    return index_is_polynomial(x) ? x : index_rewrite_atoms(a, x, settle_atom, &(Given){a, facts});
}

// The common divisor of its terms if they are all remainders of `value` and a constant; or else 0.
static int64_t period_in(Algebra *a, const Index *x, Value *value) {
    int64_t period = 0;
    for (int t = 0; t < x->term_count; t++) {
        const Atom *atom = x->terms[t].atoms[0];
        if (x->terms[t].degree > 1 || atom->kind != ATOM_MOD || !index_is_const(atom->right) ||
            !index_is_const(index_sub(a, atom->left, index_var(a, value))) ||
            (period && period != atom->right->constant))
            return 0;
        period = atom->right->constant;
    }
    return period;
}

bool indices_take_turns(Algebra *a, const Index *x, const Index *y) {
    enum { LONGEST_PERIOD = 8 };
    const Index *apart = index_sub(a, x, y);
    if (apart->value_count != 1 || !index_is_bounded(apart)) return false;
    int64_t period = period_in(a, apart, apart->values[0]);
    if (period < 2 || period > LONGEST_PERIOD) return false;
    for (int64_t turn = 0; turn < period; turn++)
        if (index_is(index_substitute(a, apart, apart->values[0], index_const(a, turn)), 0))
            return false;
    return true;
}

static int count_divisions(const Index *x) {
    int count = 0;
    for (int t = 0; t < x->term_count; t++)
        for (int i = 0; i < x->terms[t].degree; i++) {
            const Atom *atom = x->terms[t].atoms[i];
            if (atom->kind == ATOM_DIV || atom->kind == ATOM_MOD)
                count += 1 + count_divisions(atom->left);
        }
    return count;
}

// Writes p % q as p - q * (p // q).
static const Index *expand_remainder(void *algebra, const Atom *atom) {
    Algebra *a = algebra;
    if (atom->kind != ATOM_MOD) return NULL;
    const Index *whole = index_mul(a, index_div(a, atom->left, atom->right), atom->right);
    return index_sub(a, index_rewrite_atoms(a, atom->left, expand_remainder, a), whole);
}

void index_unflatten(Algebra *a, const Index *position, const Index *const *sizes, int rank,
                     const Index **subscripts) {
    for (int axis = rank - 1; axis >= 0; axis--) {
        subscripts[axis] = axis ? index_mod(a, position, sizes[axis]) : position;
        if (axis) position = index_div(a, position, sizes[axis]);
    }
}

const Index *index_product(Algebra *a, const Index *const *factors, int count) {
    const Index *product = index_const(a, 1);
    for (int i = 0; i < count; i++) product = index_mul(a, product, factors[i]);
    return product;
}

bool index_is_multiple(Algebra *a, const Index *x, int64_t n) {
    return index_is(index_mod(a, x, index_const(a, n)), 0);
}

const Index *index_flatten(Algebra *a, const Index *const *subscripts, const Index *const *sizes,
                           int rank) {
    const Index *position = index_const(a, 0);
    for (int axis = 0; axis < rank; axis++)
        position = index_add(a, index_mul(a, position, sizes[axis]), subscripts[axis]);
    int divisions = count_divisions(position);
    if (divisions < 2) return position;
    const Index *expanded = index_rewrite_atoms(a, position, expand_remainder, a);
    return count_divisions(expanded) < divisions ? expanded : position;
}

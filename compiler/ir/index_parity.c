// What follows from numbers being even or odd.
#include "ir/index_internal.h"

static bool is_even_remainder(const Term *term) {
    const Atom *atom = term->atoms[0];
    return term->degree == 1 && atom->kind == ATOM_MOD && index_is_const(atom->right) &&
           atom->right->constant && atom->right->constant % 2 == 0;
}

static const Index *odd_terms(Algebra *a, const Index *x) {
    const Index *sum = index_const(a, x->constant & 1);
    for (int t = 0; t < x->term_count; t++) {
        Term term = x->terms[t];
        term.coefficient &= 1;
        if (term.coefficient) sum = index_add(a, sum, index_of_term(a, term));
    }
    return sum;
}

const Index *index_parity(Algebra *a, const Index *x) {
    x = odd_terms(a, x);
    for (int t = 0; t < x->term_count; t++) {
        const Term *term = &x->terms[t];
        if (!is_even_remainder(term)) continue;
        const Index *rest = index_sub(a, x, index_of_term(a, *term));
        return index_parity(a, index_add(a, rest, odd_terms(a, term->atoms[0]->left)));
    }
    return x;
}

// The term or one more, in a simpler form. NULL unless it is of the kind wanted.
static const Index *ceiling_of(Algebra *a, const Term *term, AtomKind kind) {
    const Atom *atom = term->atoms[0];
    if (term->degree > 1 || atom->kind != kind || !index_is(atom->right, 2)) return NULL;
    if (kind == ATOM_DIV) return term->coefficient == 2 ? atom->left : NULL;
    return term->coefficient == 1 || term->coefficient == -1 ? index_const(a, term->coefficient > 0)
                                                             : NULL;
}

// A halving goes first, since the remainders in it may cancel the others.
const Index *index_without_rounding(Algebra *a, const Index *x) {
    for (AtomKind kind = ATOM_DIV; kind <= ATOM_MOD; kind++)
        for (const Term *term = x->terms; term < x->terms + x->term_count; term++) {
            const Index *ceiling = ceiling_of(a, term, kind);
            if (ceiling) return index_add(a, index_sub(a, x, index_of_term(a, *term)), ceiling);
        }
    return x;
}

const Index *index_substitute_double(Algebra *a, const Index *x, Value *value, const Index *twice) {
    if (!index_mentions(x, value)) return x;
    const Index *sum = index_const(a, x->constant);
    for (const Term *term = x->terms; term < x->terms + x->term_count; term++) {
        const Index *product = index_const(a, 1);
        int64_t coefficient = term->coefficient;
        for (int i = 0; i < term->degree; i++) {
            const Atom *atom = term->atoms[i];
            const Index *factor = index_of_atom(a, atom);
            if (atom->kind != ATOM_VALUE) {
                factor =
                    index_apply(a, atom->kind, index_substitute_double(a, atom->left, value, twice),
                                index_substitute_double(a, atom->right, value, twice));
            } else if (atom->value == value && coefficient % 2 == 0) {
                factor = twice;
                coefficient /= 2;
            }
            product = index_mul(a, product, factor);
        }
        sum = index_add(a, sum, index_scale(a, product, coefficient));
    }
    return sum;
}

// Polynomials in normal form: terms are sorted, merged and interned. Coefficients wrap, as the
// generated code's arithmetic does.
#include "ir/index_internal.h"

#include "base/text.h"
#include "ir/ir.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static int64_t wrapping_add(int64_t x, int64_t y) { return (int64_t)((uint64_t)x + (uint64_t)y); }
static int64_t wrapping_mul(int64_t x, int64_t y) { return (int64_t)((uint64_t)x * (uint64_t)y); }

// Higher degrees come first, which makes the first term the leading one for long division.
static int compare_monomials(const Term *x, const Term *y) {
    if (x->degree != y->degree) return y->degree - x->degree;
    for (int i = 0; i < x->degree; i++)
        if (x->atoms[i] != y->atoms[i]) return x->atoms[i]->id - y->atoms[i]->id;
    return 0;
}

bool index_same_terms(const Index *x, const Index *y) {
    if (x->constant != y->constant || x->term_count != y->term_count) return false;
    for (int i = 0; i < x->term_count; i++)
        if (x->terms[i].coefficient != y->terms[i].coefficient ||
            compare_monomials(&x->terms[i], &y->terms[i]))
            return false;
    return true;
}

static bool same_index(const void *item, const void *probe) {
    return index_same_terms(item, probe);
}

static void *allocate(Algebra *a, size_t item_bytes, int count) {
    return (a->is_drafting ? compiler_scratch : compiler_alloc)(a->c, item_bytes * (size_t)count);
}

static const Index *draft(Algebra *a, Index x) {
    Index *copy = allocate(a, sizeof x, 1);
    Term *terms = allocate(a, sizeof *terms, x.term_count);
    for (int t = 0; t < x.term_count; t++) terms[t] = x.terms[t];
    *copy = (Index){.constant = x.constant, .term_count = x.term_count, .terms = terms};
    return copy;
}

static void add_value(Compiler *c, ValueList *list, Value *value) {
    VEC_EACH (present, *list)
        if (present == value) return;
    VEC_PUSH(c, *list, value);
}

static void add_atom_values(Compiler *c, ValueList *list, const Atom *atom) {
    if (atom->kind == ATOM_VALUE) {
        add_value(c, list, atom->value);
        return;
    }
    for (int i = 0; i < atom->left->value_count; i++) add_value(c, list, atom->left->values[i]);
    for (int i = 0; i < atom->right->value_count; i++) add_value(c, list, atom->right->values[i]);
}

// `terms` are in normal form, and are copied if the index is new.
static const Index *intern(Algebra *a, int64_t constant, const Term *terms, int count) {
    Index probe = {.constant = constant, .term_count = count, .terms = terms};
    if (a->is_drafting) return draft(a, probe);
    uint64_t hash = hash_mix(0, (uint64_t)constant);
    for (const Term *term = terms; count && term != terms + count; term++) {
        hash = hash_mix(hash, (uint64_t)term->coefficient);
        for (int i = 0; i < term->degree; i++) hash = hash_mix(hash, (uint64_t)term->atoms[i]->id);
    }
    const Index *found = map_find(&a->indices, hash, same_index, &probe);
    if (found) return found;

    ValueList values = {0};
    for (int t = 0; t < count; t++)
        for (int i = 0; i < terms[t].degree; i++) add_atom_values(a->c, &values, terms[t].atoms[i]);
    Index *x = compiler_copy(a->c, &probe, sizeof probe);
    x->terms = count ? compiler_copy(a->c, terms, sizeof(Term) * (size_t)count) : NULL;
    x->values = values.items;
    x->value_count = values.count;
    map_add(a->c, &a->indices, hash, x);
    return x;
}

// A polynomial being summed. Small ones need no memory of the compiler's.
typedef struct {
    Algebra *a;
    int64_t constant;
    Term *terms;
    int count;
    Term few[12];
} Sum;

static void sum_begin(Sum *sum, Algebra *a, int most_terms) {
    sum->a = a;
    sum->constant = 0;
    sum->count = 0;
    sum->terms =
        most_terms <= COUNT_OF(sum->few) ? sum->few : allocate(a, sizeof(Term), most_terms);
}

static void sum_add(Sum *sum, Term term) {
    if (!term.degree) sum->constant = wrapping_add(sum->constant, term.coefficient);
    if (!term.degree || !term.coefficient) return;
    int at = sum->count;
    while (at > 0 && compare_monomials(&sum->terms[at - 1], &term) >= 0) at--;
    Term *place = &sum->terms[at];
    size_t later = sizeof(Term) * (size_t)(sum->count - at);
    if (at == sum->count || compare_monomials(place, &term)) {
        memmove(place + 1, place, later);
        *place = term;
        sum->count++;
        return;
    }
    place->coefficient = wrapping_add(place->coefficient, term.coefficient);
    if (place->coefficient) return;
    memmove(place, place + 1, later - sizeof(Term));
    sum->count--;
}

static const Index *sum_end(const Sum *sum) {
    return intern(sum->a, sum->constant, sum->terms, sum->count);
}

// The constant counts as a last term of degree 0.
static Term term_at(const Index *x, int position) {
    return position < x->term_count ? x->terms[position] : (Term){.coefficient = x->constant};
}

const Index *index_const(Algebra *a, int64_t n) { return intern(a, n, NULL, 0); }

const Index *index_of_term(Algebra *a, Term term) {
    Sum sum;
    sum_begin(&sum, a, 1);
    sum_add(&sum, term);
    return sum_end(&sum);
}

typedef struct {
    Atom atom;
    const Atom *self;
    const Index *index;
} InternedAtom;

static bool same_atom(const void *item, const void *probe) {
    const Atom *x = item, *y = probe;
    return x->kind == y->kind && x->value == y->value && x->left == y->left && x->right == y->right;
}

static const Index *intern_atom(Algebra *a, Atom probe) {
    uint64_t hash = hash_mix(hash_mix(probe.kind, (uintptr_t)probe.value), (uintptr_t)probe.left);
    hash = hash_mix(hash, (uintptr_t)probe.right);
    InternedAtom *found = map_find(&a->atoms, hash, same_atom, &probe);
    if (found) return found->index;
    found = NEW(a->c, InternedAtom);
    found->atom = probe;
    found->atom.id = a->atoms.count;
    found->self = &found->atom;
    found->index = index_of_term(a, (Term){1, 1, &found->self});
    map_add(a->c, &a->atoms, hash, found);
    return found->index;
}

const Index *index_of_atom(Algebra *a, const Atom *atom) {
    (void)a;
    return ((const InternedAtom *)atom)->index;
}

const Index *index_var(Algebra *a, Value *value) {
    if (value->low && value->low == value->high && index_is_const(value->low)) return value->low;
    return intern_atom(a, (Atom){.kind = ATOM_VALUE, .value = value});
}

const Index *index_compound(Algebra *a, AtomKind kind, const Index *left, const Index *right) {
    return intern_atom(a, (Atom){.kind = kind, .left = left, .right = right});
}

static const Index *add_scaled(Algebra *a, const Index *x, const Index *y, int64_t factor) {
    Sum sum;
    sum_begin(&sum, a, x->term_count + y->term_count);
    for (int i = 0; i <= x->term_count; i++) sum_add(&sum, term_at(x, i));
    for (int i = 0; i <= y->term_count; i++) {
        Term term = term_at(y, i);
        term.coefficient = wrapping_mul(term.coefficient, factor);
        sum_add(&sum, term);
    }
    return sum_end(&sum);
}

const Index *index_add(Algebra *a, const Index *x, const Index *y) {
    return index_is(x, 0) ? y : add_scaled(a, x, y, 1);
}

const Index *index_sub(Algebra *a, const Index *x, const Index *y) {
    return add_scaled(a, x, y, -1);
}

const Index *index_offset(Algebra *a, const Index *x, int64_t n) {
    return intern(a, wrapping_add(x->constant, n), x->terms, x->term_count);
}

const Index *index_scale(Algebra *a, const Index *x, int64_t n) {
    return n == 1 ? x : add_scaled(a, &(Index){0}, x, n);
}

static Term multiply_terms(Algebra *a, Term x, Term y) {
    Term product = {wrapping_mul(x.coefficient, y.coefficient), x.degree + y.degree,
                    x.degree ? x.atoms : y.atoms};
    if (!x.degree || !y.degree) return product;
    product.atoms = allocate(a, sizeof(const Atom *), product.degree);
    for (int i = 0, j = 0; i + j < product.degree;) {
        bool from_x = j == y.degree || (i < x.degree && x.atoms[i]->id <= y.atoms[j]->id);
        product.atoms[i + j] = from_x ? x.atoms[i] : y.atoms[j];
        i += from_x;
        j += !from_x;
    }
    return product;
}

const Index *index_mul(Algebra *a, const Index *x, const Index *y) {
    if (index_is_const(x)) return index_scale(a, y, x->constant);
    if (index_is_const(y)) return index_scale(a, x, y->constant);
    Sum sum;
    sum_begin(&sum, a, (x->term_count + 1) * (y->term_count + 1));
    for (int i = 0; i <= x->term_count; i++)
        for (int j = 0; j <= y->term_count; j++)
            sum_add(&sum, multiply_terms(a, term_at(x, i), term_at(y, j)));
    return sum_end(&sum);
}

Factoring index_factor(Algebra *a, const Index *x, const Atom *atom) {
    Sum factor, rest;
    sum_begin(&factor, a, x->term_count);
    sum_begin(&rest, a, x->term_count);
    for (int t = 0; t <= x->term_count; t++) {
        Term term = term_at(x, t);
        int at = 0;
        while (at < term.degree && term.atoms[at] != atom) at++;
        if (at == term.degree) {
            sum_add(&rest, term);
            continue;
        }
        Term before = {term.coefficient, at, term.atoms};
        Term after = {1, term.degree - at - 1, term.atoms + at + 1};
        sum_add(&factor, multiply_terms(a, before, after));
    }
    return (Factoring){sum_end(&factor), sum_end(&rest)};
}

Value *index_as_var(const Index *x) {
    if (x->constant || x->term_count != 1) return NULL;
    return x->terms->coefficient == 1 && x->terms->degree == 1 ? x->terms->atoms[0]->value : NULL;
}

bool index_is_polynomial(const Index *x) {
    for (int t = 0; t < x->term_count; t++)
        for (int i = 0; i < x->terms[t].degree; i++)
            if (x->terms[t].atoms[i]->kind != ATOM_VALUE) return false;
    return true;
}

bool index_mentions(const Index *x, const Value *value) {
    for (int i = 0; i < x->value_count; i++)
        if (x->values[i] == value) return true;
    return false;
}

const Index *index_rewrite_atoms(Algebra *a, const Index *x, AtomReplacer replace, void *data) {
    if (index_is_const(x)) return x;
    const Index *sum = NULL;
    for (const Term *term = x->terms; term != x->terms + x->term_count; term++) {
        const Index *product = NULL;
        for (int i = 0; i < term->degree; i++) {
            const Index *factor = replace(data, term->atoms[i]);
            if (!factor) factor = index_of_atom(a, term->atoms[i]);
            product = product ? index_mul(a, product, factor) : factor;
        }
        sum = sum ? add_scaled(a, sum, product, term->coefficient)
                  : index_scale(a, product, term->coefficient);
    }
    return x->constant ? index_offset(a, sum, x->constant) : sum;
}

typedef struct {
    Algebra *a;
    IndexReplacer replace;
    void *data;
} ValueRewrite;

static const Index *rewrite_values_in(void *data, const Atom *atom) {
    const ValueRewrite *v = data;
    if (atom->kind == ATOM_VALUE) return v->replace(v->data, atom->value);
    const Index *left = index_rewrite_atoms(v->a, atom->left, rewrite_values_in, data);
    const Index *right = index_rewrite_atoms(v->a, atom->right, rewrite_values_in, data);
    return left == atom->left && right == atom->right ? NULL
                                                      : index_apply(v->a, atom->kind, left, right);
}

const Index *index_rewrite(Algebra *a, const Index *x, IndexReplacer replace, void *data) {
    return index_rewrite_atoms(a, x, rewrite_values_in, &(ValueRewrite){a, replace, data});
}

typedef struct {
    const Value *value;
    const Index *with;
} Substitution;

static const Index *substitute_one(void *data, Value *value) {
    const Substitution *substitution = data;
    return value == substitution->value ? substitution->with : NULL;
}

const Index *index_substitute(Algebra *a, const Index *x, Value *value, const Index *with) {
    if (!index_mentions(x, value)) return x;
    return index_rewrite(a, x, substitute_one, &(Substitution){value, with});
}

const Index *index_unknown(Algebra *a, Block *block) {
    Value value = {.id = a->value_count++, .type = {.dtype = DT_I64}, .block = block};
    return index_var(a, compiler_copy(a->c, &value, sizeof value));
}

const Index *index_stride(Algebra *a, const Index *x, const Value *value) {
    if (!index_mentions(x, value)) return index_const(a, 0);
    Factoring parts = index_factor(a, x, index_var(a, (Value *)value)->terms->atoms[0]);
    bool linear = !index_mentions(parts.factor, value) && !index_mentions(parts.rest, value);
    return linear ? parts.factor : NULL;
}

void indices_move(const Index **items, int from, int to) {
    const Index *item = items[from];
    for (int step = from < to ? 1 : -1; from != to; from += step) items[from] = items[from + step];
    items[to] = item;
}

enum { TYPICAL_SIZE = 1000 };

bool atom_is_magnitude(Algebra *a, const Atom *atom) {
    if (atom->kind != ATOM_MAX) return false;
    if (!index_is_bounded(atom->left)) return false; // The least i64 is its own negation.
    return index_is(index_add(a, atom->left, atom->right), 0);
}

static double estimate(const Index *x, double skew);

// A `skew` moves the guess at each value by an amount of its own.
static double atom_estimate(const Atom *atom, double skew) {
    if (atom->kind == ATOM_VALUE) {
        const Index *low = atom->value->low, *high = atom->value->high;
        double guess = high ? estimate(high, 0) / 2 : TYPICAL_SIZE;
        if (high && low && index_is_const(low) && low->constant < 0)
            guess += (double)low->constant / 2;
        return skew ? guess * (1 + skew / (2 + atom->value->id % 1024)) : guess;
    }
    double left = estimate(atom->left, skew), right = estimate(atom->right, skew);
    switch (atom->kind) {
    case ATOM_DIV: return right > 1 ? left / right : left;
    case ATOM_MOD: return right / 2;
    case ATOM_MIN: return fmin(left, right);
    default: return fmax(left, right);
    }
}

static double sum_of_terms(const Index *x, double skew, double *largest) {
    double sum = (double)x->constant;
    for (int t = 0; t < x->term_count; t++) {
        double product = (double)x->terms[t].coefficient;
        for (int i = 0; i < x->terms[t].degree; i++)
            product *= atom_estimate(x->terms[t].atoms[i], skew);
        sum += product;
        *largest = fmax(*largest, product);
    }
    return sum;
}

// Two unknown sizes get the same guess, which does not make their difference zero. But the width of
// a window, such as i - max(i - 9, 0), is as small whatever is guessed.
static double estimate(const Index *x, double skew) {
    double largest = 0, sum = sum_of_terms(x, skew, &largest);
    if (!index_is_bounded(x)) largest = fmax(largest, (double)x->constant); // As in 512 - margin.
    if (largest <= 0 || sum >= largest / 100) return sum;
    bool is_window = !skew && sum > 0 && !index_is_polynomial(x) &&
                     fabs(sum_of_terms(x, 1, &(double){0}) - sum) < 1e-12 * largest;
    return is_window ? sum : largest / 2;
}

double index_estimate(const Index *x) { return estimate(x, 0); }

const Index *index_ceiling(Algebra *a, const Index *x) {
    if (index_is_const(x)) return x;
    const Index *guess = index_const(a, (int64_t)fmin(index_estimate(x), INT32_MAX));
    return index_nonnegative(a, index_sub(a, guess, x)) ? guess : NULL;
}

static const char *operand_text(Compiler *c, const Index *x) {
    bool plain = index_is_const(x) || index_as_var(x);
    return string_format(c, plain ? "%s" : "(%s)", index_text(c, x));
}

static const char *atom_text(Compiler *c, const Atom *atom, bool stands_alone) {
    if (atom->kind == ATOM_VALUE)
        return atom->value->name ? atom->value->name : string_format(c, "%%%d", atom->value->id);
    if (atom->kind == ATOM_MIN || atom->kind == ATOM_MAX)
        return string_format(c, "%s(%s, %s)", atom->kind == ATOM_MIN ? "min" : "max",
                             index_text(c, atom->left), index_text(c, atom->right));
    return string_format(c, stands_alone ? "%s %s %s" : "(%s %s %s)", operand_text(c, atom->left),
                         atom->kind == ATOM_DIV ? "//" : "%", operand_text(c, atom->right));
}

static void append_term(Compiler *c, Text *text, Term term) {
    bool negative = term.coefficient < 0, leads_with_minus = negative && !text->length;
    uint64_t magnitude = negative ? -(uint64_t)term.coefficient : (uint64_t)term.coefficient;
    text_printf(c, text, "%s", text->length ? negative ? " - " : " + " : negative ? "-" : "");
    bool has_number = magnitude != 1 || !term.degree;
    if (has_number) text_printf(c, text, "%" PRIu64, magnitude);
    for (int i = 0; i < term.degree; i++)
        text_printf(
            c, text, "%s%s", i || has_number ? " * " : "",
            atom_text(c, term.atoms[i], term.degree == 1 && !has_number && !leads_with_minus));
}

const char *index_text(Compiler *c, const Index *x) {
    Text text = {0};
    for (int t = 0; t <= x->term_count; t++)
        if (term_at(x, t).coefficient > 0) append_term(c, &text, term_at(x, t));
    for (int t = 0; t <= x->term_count; t++)
        if (term_at(x, t).coefficient < 0) append_term(c, &text, term_at(x, t));
    return text.length ? text_string(&text) : "0";
}

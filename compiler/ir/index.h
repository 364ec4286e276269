// The index algebra: sizes, subscripts and bounds, as polynomials with integer coefficients.
//
// An Index is a sum of terms, a term is a coefficient times atoms, and an atom is an i64 value of
// the IR or a `//`, `%`, `min` or `max` of two indices. All are hash-consed and kept in a normal
// form, so equal polynomials are the same pointer. Simplification uses each value's known range.
#ifndef TD_IR_INDEX_H
#define TD_IR_INDEX_H

#include "base/map.h"
#include "base/vec.h"

typedef struct Block Block;
typedef struct Value Value;
typedef struct Index Index;
typedef VEC(const Index *) IndexList;

typedef enum { ATOM_VALUE, ATOM_DIV, ATOM_MOD, ATOM_MIN, ATOM_MAX } AtomKind;

typedef struct {
    AtomKind kind;
    int id;
    Value *value;              // ATOM_VALUE.
    const Index *left, *right; // The others.
} Atom;

typedef struct {
    int64_t coefficient;
    int degree;
    const Atom **atoms; // In order of id; a power repeats its atom.
} Term;

struct Index {
    int64_t constant;
    int term_count;
    const Term *terms;
    int value_count;
    Value **values; // Every value that it mentions, at any depth, once each.
};

// The tables behind one compilation's indices. Zero it and set `c`.
typedef struct {
    Compiler *c;
    Map indices, atoms;
    int value_count; // Numbers the IR's values.
    // While this is set, sums and products are drafts in scratch memory: they are not hash-consed,
    // and do not list their values.
    bool is_drafting;
} Algebra;

const Index *index_const(Algebra *a, int64_t n);
const Index *index_var(Algebra *a, Value *value); // As it stands: see also ir_to_index.

// A new value of the block with no range. What holds with it put in holds of any number, whereas a
// substitution that leaves an axis in is simplified by that axis's range.
const Index *index_unknown(Algebra *a, Block *block);

const Index *index_add(Algebra *a, const Index *x, const Index *y);
const Index *index_sub(Algebra *a, const Index *x, const Index *y);
const Index *index_mul(Algebra *a, const Index *x, const Index *y);
const Index *index_offset(Algebra *a, const Index *x, int64_t n); // x + n
const Index *index_scale(Algebra *a, const Index *x, int64_t n);  // x * n

// As OP_FLOORDIV and OP_MOD. A division by zero is the caller's to check.
const Index *index_div(Algebra *a, const Index *x, const Index *y);
const Index *index_mod(Algebra *a, const Index *x, const Index *y);
const Index *index_div_up(Algebra *a, const Index *x, const Index *y); // For a positive `y`.
const Index *index_ceil_div(Algebra *a, const Index *x, int64_t n);
const Index *index_min(Algebra *a, const Index *x, const Index *y);
const Index *index_max(Algebra *a, const Index *x, const Index *y);

static inline bool index_is_const(const Index *x) { return x->term_count == 0; }
static inline bool index_is(const Index *x, int64_t n) {
    return x->term_count == 0 && x->constant == n;
}
Value *index_as_var(const Index *x);                  // The value that `x` is, or NULL.
bool index_is_polynomial(const Index *x);             // No `//`, `%`, `min` or `max`.
bool atom_is_magnitude(Algebra *a, const Atom *atom); // max(x, -x).
bool index_is_bounded(const Index *x); // Each value has a range, unlike an i64 from data.
bool index_mentions(const Index *x, const Value *value);

// Rebuilds `x` with each value replaced by what `replace` gives; NULL keeps the value.
typedef const Index *(*IndexReplacer)(void *data, Value *value);
const Index *index_rewrite(Algebra *a, const Index *x, IndexReplacer replace, void *data);
const Index *index_substitute(Algebra *a, const Index *x, Value *value, const Index *with);

// The same for the atoms of its terms, and not for those inside other atoms.
typedef const Index *(*AtomReplacer)(void *data, const Atom *atom);
const Index *index_rewrite_atoms(Algebra *a, const Index *x, AtomReplacer replace, void *data);

// Settles each `//`, `%`, `min` and `max` that the facts decide. Each fact is `>= 0`.
const Index *index_given(Algebra *a, const Index *x, IndexList facts);

// How much `x` grows when `value` grows by one, or NULL if it is not linear in `value`.
const Index *index_stride(Algebra *a, const Index *x, const Value *value);

// The row-major position of `subscripts`. Divisions that only undo a reshape cancel here.
const Index *index_flatten(Algebra *a, const Index *const *subscripts, const Index *const *sizes,
                           int rank);

// The reverse: fills `subscripts` from a row-major position.
void index_unflatten(Algebra *a, const Index *position, const Index *const *sizes, int rank,
                     const Index **subscripts);

const Index *index_product(Algebra *a, const Index *const *factors, int count);

// Moves one item of a list to another place in it.
void indices_move(const Index **items, int from, int to);

// Whether the two are known never to be equal because they take turns, as t % 2 and (t + 1) % 2 do.
bool indices_take_turns(Algebra *a, const Index *x, const Index *y);

// A simpler index that is odd just where `x` is. Its constant and its coefficients are 0 or 1.
const Index *index_parity(Algebra *a, const Index *x);

// An index that is `x` or `x + 1`, and that lacks one of its halvings or remainders by 2 if it can.
const Index *index_without_rounding(Algebra *a, const Index *x);

// `x` with `twice` in place of `2 * value`, wherever a term has that.
const Index *index_substitute_double(Algebra *a, const Index *x, Value *value, const Index *twice);

// Whether `n` is known to divide `x`.
bool index_is_multiple(Algebra *a, const Index *x, int64_t n);

// Whether `x >= 0` follows from the values' ranges and from `facts`, each of which is `>= 0`.
bool index_nonnegative(Algebra *a, const Index *x);
bool index_nonnegative_given(Algebra *a, const Index *x, IndexList facts);

// A typical magnitude, for cost models only.
double index_estimate(const Index *x);

// A constant that `x` never exceeds, as 64 is for min(N, 64); or else NULL.
const Index *index_ceiling(Algebra *a, const Index *x);

// In the values' own names, as in "2 * N - 1".
const char *index_text(Compiler *c, const Index *x);

#endif

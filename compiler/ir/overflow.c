#include "ir/overflow.h"

#include "ir/index_internal.h"

#include <math.h>

#define MOST_STEPS 0x1p32    // What is reckoned with, for an axis that nothing bounds.
#define LONGEST_AXIS 0x1p48  // No memory holds more, and no loop takes more steps.
#define LARGEST_TERM 0x1p55  // The prover takes it, and a sum of many does not wrap.
#define LARGEST_SUM 0x1.fp62 // Short of 2^63 by more than its rounding.

static const char large_size[] = "the size {} is too large to compute with\nthe limit is 2 ** 48";
static const char large_product[] =
    "this product of sizes overflows 64 bits\nconvert one of them with `f64` first";

// What stands for an axis, and for any other value, where constants do not bound them.
typedef struct {
    double axis, other;
} Stand;

static double measure(const Index *x, Stand in);

static bool is_axis(const Value *value) {
    return value->block->owner && !value->def && value->low &&
           value == nest_axis(value->block->owner);
}

static double measure_atom(const Atom *atom, Stand in) {
    if (atom->kind != ATOM_VALUE) return fmax(measure(atom->left, in), measure(atom->right, in));
    const Value *value = atom->value;
    double known = value->low && value->high
                       ? fmax(index_magnitude(value->low), index_magnitude(value->high))
                       : INFINITY;
    return isfinite(known) ? known : is_axis(value) ? in.axis : in.other;
}

// Once its parts are known not to wrap, a remainder is only as large as its divisor.
static double measure_factor(const Atom *atom, Stand in) {
    bool is_remainder = atom->kind == ATOM_MOD && index_is_const(atom->right);
    return is_remainder && isfinite(in.axis) ? index_magnitude(atom->right)
                                             : measure_atom(atom, in);
}

static double measure(const Index *x, Stand in) {
    double sum = fabs((double)x->constant);
    for (int t = 0; t < x->term_count; t++) {
        double product = fabs((double)x->terms[t].coefficient);
        for (int i = 0; i < x->terms[t].degree; i++)
            product *= measure_factor(x->terms[t].atoms[i], in);
        sum += product;
    }
    return sum;
}

double index_magnitude(const Index *x) { return measure(x, (Stand){INFINITY, INFINITY}); }

// Sizes count for nothing here, since they are checked.
bool index_may_well_wrap(const Index *x) {
    return measure(x, (Stand){MOST_STEPS, 1}) > LARGEST_SUM;
}

static Value *real(Builder *b, double x) { return ir_float(b, DT_F64, x); }

static Value *size_of(Builder *b, const Index *x) {
    return ir_unary(b, OP_ABS, ir_cast(b, ir_index(b, x), DT_F64));
}

static Value *reach(Builder *b, const Index *x);

// A loop that ends by itself may be given any limit.
static Value *reach_of_axis(Builder *b, const Value *axis) {
    if (!axis->high) return real(b, MOST_STEPS);
    Value *last = reach(b, axis->high);
    return index_is_bounded(axis->high) ? last : ir_binary(b, OP_MIN, last, real(b, MOST_STEPS));
}

static Value *reach_of_atom(Builder *b, const Atom *atom) {
    const Index *whole = index_of_atom(b->algebra, atom);
    if (ir_index_visible(b, whole)) return size_of(b, whole);
    switch (atom->kind) {
    case ATOM_VALUE: return is_axis(atom->value) ? reach_of_axis(b, atom->value) : real(b, 1);
    case ATOM_DIV: return reach(b, atom->left);
    case ATOM_MOD: return reach(b, atom->right);
    default: return ir_binary(b, OP_MAX, reach(b, atom->left), reach(b, atom->right));
    }
}

static Value *reach_of_term(Builder *b, const Term *term) {
    Value *product = real(b, fabs((double)term->coefficient));
    for (int i = 0; i < term->degree; i++)
        product = ir_binary(b, OP_MUL, product, reach_of_atom(b, term->atoms[i]));
    return product;
}

// A bound on `x` over the steps of the loops that are yet to be entered, in floats, which do not
// wrap.
static Value *reach(Builder *b, const Index *x) {
    Value *sum = real(b, fabs((double)x->constant));
    for (int t = 0; t < x->term_count; t++)
        sum = ir_binary(b, OP_ADD, sum, reach_of_term(b, &x->terms[t]));
    return sum;
}

static Block *outside_loops(Block *block) {
    for (Block *at = block; at->owner; at = at->parent)
        if (at->owner->kind == IR_NEST || at->owner->kind == IR_LOOP) block = at->parent;
    return block;
}

// Most arithmetic is sums of sizes, and one check of each size then serves it all.
static void check_each_size(Builder *b, const Index *x) {
    Algebra *a = b->algebra;
    for (int i = 0; i < x->value_count; i++) {
        Value *size = x->values[i];
        if (size->high || is_axis(size) || !block_contains(size->block, b->block)) continue;
        const Index *room = index_sub(a, index_const(a, (int64_t)LONGEST_AXIS), index_var(a, size));
        ir_check(b, ir_nonnegative(b, room), large_size, VALUES(b->c, size));
    }
}

void ir_forbid_wrapping(Builder *b, const Index *x) {
    if (index_is_const(x) || isfinite(index_magnitude(x))) return;
    Builder outside = *b;
    outside.block = outside_loops(b->block);
    outside.placement = NULL;
    b = &outside;
    if (measure(x, (Stand){LONGEST_AXIS, LONGEST_AXIS}) <= LARGEST_SUM)
        check_each_size(b, x);
    else
        ir_check(b, ir_binary(b, OP_LE, reach(b, x), real(b, LARGEST_SUM)), large_product,
                 (ValueList){0});
}

bool instr_forbids_wrapping(const Instr *instr) {
    return instr->kind == IR_CHECK && (instr->text == large_size || instr->text == large_product);
}

static bool is_from_data(Algebra *a, const Term *term) {
    const Index *x = index_of_term(a, *term);
    return !index_is_bounded(x) && measure(x, (Stand){1, INFINITY}) > LARGEST_TERM;
}

// Integers are cheaper than floats, where the check stays in a loop.
static const Index *room_for_term(Builder *b, const Term *term, int sign) {
    Algebra *a = b->algebra;
    if (term->degree > 1) {
        Value *room = ir_binary(b, OP_SUB, real(b, LARGEST_TERM), reach_of_term(b, term));
        return ir_as_index(a, ir_cast(b, room, DT_I64));
    }
    const Index *most = index_const(a, (int64_t)(LARGEST_TERM / fabs((double)term->coefficient)));
    return index_add(a, most, index_scale(a, index_of_atom(a, term->atoms[0]), sign));
}

ValueList ir_data_is_modest(Builder *b, const Index *x) {
    ValueList conditions = {0};
    for (int t = 0; t < x->term_count; t++)
        for (int sign = -1; sign <= 1 && is_from_data(b->algebra, &x->terms[t]); sign += 2)
            VEC_PUSH(b->c, conditions, ir_nonnegative(b, room_for_term(b, &x->terms[t], sign)));
    return conditions;
}

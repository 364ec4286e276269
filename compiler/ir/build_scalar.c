// Builds constants, operations and conversions, and carries integers into the index algebra.
#include "ir/build_internal.h"

#include "ir/nest.h"
#include "ir/overflow.h"
#include "ir/range.h"

#include <math.h>
#include <stdlib.h>

static Value *shared_scalar(Builder *b, Instr probe, DType t) {
    return build_shared(b, probe, &(Type){.dtype = t})->results.items[0];
}

static ValueList borrowed(Value *const *values, int count) {
    return (ValueList){(Value **)values, count, count};
}

Value *ir_const(Builder *b, DType dtype, Scalar value) {
    return shared_scalar(b, (Instr){.kind = IR_CONST, .constant = value}, dtype);
}

Value *ir_int(Builder *b, DType dtype, int64_t n) {
    return ir_const(b, dtype, td_element_convert((Scalar){.i = n}, DT_I64, dtype));
}

Value *ir_float(Builder *b, DType dtype, double x) {
    return ir_const(b, dtype, td_element_convert((Scalar){.f = x}, DT_F64, dtype));
}

Value *ir_bool(Builder *b, bool truth) { return ir_int(b, DT_BOOL, truth); }

Value *ir_string(Builder *b, const char *text) {
    return shared_scalar(b, (Instr){.kind = IR_CONST, .text = text}, DT_STR);
}

// As `if c { 1.0 } else { 0.0 }` does, or a short chain of `else if`.
static bool chooses_constant(const Value *x) {
    enum { LONGEST_CHAIN = 4 };
    for (int i = 0; i < LONGEST_CHAIN && value_op(x, OP_SELECT); i++) {
        if (!value_def(x->def->operands.items[1], IR_CONST)) return false;
        x = x->def->operands.items[2];
        if (value_def(x, IR_CONST)) return true;
    }
    return false;
}

Value *ir_cast(Builder *b, Value *x, DType dtype) {
    DType from = x->type.dtype;
    Scalar known;
    if (from == dtype) return x;
    if (value_constant(x, &known))
        return ir_const(b, dtype, td_element_convert(known, from, dtype));
    if (dtype_bytes(from) == 8 && chooses_constant(x)) { // It was weak until it met a tensor.
        Value *const *parts = x->def->operands.items;
        return ir_select(b, parts[0], ir_cast(b, parts[1], dtype), ir_cast(b, parts[2], dtype));
    }
    // Widening a float is exact, so narrowing it again gives the same float.
    const Instr *widening = value_def(x, IR_CAST);
    if (widening && widening->operands.items[0]->type.dtype == dtype && dtype_is_float(dtype) &&
        dtype_is_float(from) && dtype_bytes(from) > dtype_bytes(dtype))
        return widening->operands.items[0];
    if (widening && widening->operands.items[0]->type.dtype == DT_I32 && dtype == DT_I32 &&
        from == DT_I64)
        return widening->operands.items[0];
    if (widening && widening->operands.items[0]->type.dtype == DT_U8 && dtype_is_integer(from) &&
        from != DT_I8 && dtype_is_integer(dtype))
        return ir_cast(b, widening->operands.items[0], dtype);
    Value *cast = shared_scalar(b, (Instr){.kind = IR_CAST, .operands = borrowed(&x, 1)}, dtype);
    if (from != DT_BOOL) range_note(b->algebra, cast);
    return cast;
}

Value *ir_narrow(Builder *b, Value *x, DType dtype) {
    Scalar known;
    if (value_constant(x, &known)) return ir_cast(b, x, dtype);
    return shared_scalar(b, (Instr){.kind = IR_NARROW, .operands = borrowed(&x, 1)}, dtype);
}

Value *ir_philox(Builder *b, Value *key, Value *stream, const Index *position) {
    Instr probe = {
        .kind = IR_PHILOX, .operands = VALUES(b->c, key, stream), .indices = {&position, 1, 1}};
    return shared_scalar(b, probe, DT_U32);
}

Value *ir_index(Builder *b, const Index *x) {
    if (index_is_const(x)) return ir_int(b, DT_I64, x->constant);
    if (index_as_var(x)) return index_as_var(x);
    return shared_scalar(b, (Instr){.kind = IR_INDEX, .indices = {&x, 1, 1}}, DT_I64);
}

bool ir_proves(Builder *b, const Index *x) {
    return index_nonnegative_given(b->algebra, x, b->block->facts);
}

Value *ir_nonnegative(Builder *b, const Index *x) {
    if (index_is_const(x)) return ir_bool(b, x->constant >= 0);
    if (ir_proves(b, x)) return ir_bool(b, true);
    if (ir_proves(b, index_offset(b->algebra, index_scale(b->algebra, x, -1), -1)))
        return ir_bool(b, false);
    return shared_scalar(b, (Instr){.kind = IR_NONNEG, .indices = {&x, 1, 1}}, DT_BOOL);
}

Value *ir_is_fixed(Builder *b, const Index *x) {
    if (index_is_const(x)) return ir_bool(b, true);
    return shared_scalar(b, (Instr){.kind = IR_FIXED, .indices = {&x, 1, 1}}, DT_BOOL);
}

Value *ir_index_equal(Builder *b, const Index *x, const Index *y) {
    Value *not_less = ir_nonnegative(b, index_sub(b->algebra, x, y));
    return ir_binary(b, OP_AND, not_less, ir_nonnegative(b, index_sub(b->algebra, y, x)));
}

bool ir_index_visible(const Builder *b, const Index *x) {
    for (int i = 0; i < x->value_count; i++)
        if (!block_contains(x->values[i]->block, b->block)) return false;
    return true;
}

const Index *ir_as_index(Algebra *a, Value *x) {
    if (value_def(x, IR_CONST)) return index_const(a, x->def->constant.i);
    return value_def(x, IR_INDEX) ? x->def->indices.items[0] : index_var(a, x);
}

// A sum of many pixels is better made once, than again in each index and comparison that holds it.
static int count_data(const Index *x) {
    int count = 0;
    for (int i = 0; i < x->value_count; i++)
        count += value_def(x->values[i], IR_CAST) || value_def(x->values[i], IR_OP);
    return count;
}

// Whether it is short, and made of sizes, axes and modest numbers.
static bool is_tame(const Index *x) {
    enum { MOST_TERMS = 16, HIGHEST_DEGREE = 6, MOST_FROM_DATA = 2 };
    const int64_t largest = INT64_C(1) << 40;
    if (x->term_count > MOST_TERMS || x->constant > largest || x->constant < -largest) return false;
    if (!index_is_bounded(x) || count_data(x) > MOST_FROM_DATA) return false;
    for (int t = 0; t < x->term_count; t++) {
        const Term *term = &x->terms[t];
        if (term->degree > HIGHEST_DEGREE || fabs((double)term->coefficient) > 0x1p24) return false;
    }
    return fabs(index_estimate(x)) < 0x1p54;
}

// NULL if the algebra has no such operation.
static const Index *index_operation(Algebra *a, Op op, const Index *x, const Index *y) {
    switch (op) {
    case OP_ADD: return index_add(a, x, y);
    case OP_SUB: return index_sub(a, x, y);
    case OP_MUL: return index_mul(a, x, y);
    case OP_NEG: return index_scale(a, x, -1);
    case OP_FLOORDIV: return index_div(a, x, y);
    case OP_MOD: return index_mod(a, x, y);
    case OP_MIN: return index_min(a, x, y);
    case OP_MAX: return index_max(a, x, y);
    case OP_ABS: return index_max(a, x, index_scale(a, x, -1));
    default: return NULL;
    }
}

// Sums and products wrap alike however they are grouped. The other operations do not, so their
// operands stay whole, unless they too are of those.
static const Index *see_through(Algebra *a, Value *x, int depth, bool expand_sums) {
    const Instr *def = value_def(x, IR_OP);
    if (!def || !depth || def->operands.count > 2 || def->op == OP_ABS) return ir_as_index(a, x);
    bool is_ring = def->op == OP_ADD || def->op == OP_SUB || def->op == OP_MUL || def->op == OP_NEG;
    bool is_extreme = def->op == OP_MIN || def->op == OP_MAX;
    if (!expand_sums && !is_extreme) return ir_as_index(a, x);
    const Index *left = see_through(a, def->operands.items[0], depth - 1, is_ring);
    const Index *right = see_through(a, VEC_LAST(def->operands), depth - 1, is_ring);
    const Index *whole = index_operation(a, def->op, left, right);
    bool is_short = whole && whole->term_count <= 8 && (!whole->terms || whole->terms->degree <= 8);
    return is_short && !index_may_well_wrap(whole) ? whole : ir_as_index(a, x);
}

const Index *ir_to_index(Builder *b, Value *x) {
    const Index *seen = see_through(b->algebra, x, 6, true);
    if (seen != ir_as_index(b->algebra, x) && index_is_bounded(seen)) ir_forbid_wrapping(b, seen);
    return seen;
}

// `abs(i - j) <= w` becomes two linear bounds, from which facts follow, and at which a loop can be
// cut.
static Value *compare_with_zero(Builder *b, const Index *x) {
    Algebra *a = b->algebra;
    for (int at = 0; at < x->term_count; at++) {
        const Term *t = &x->terms[at];
        const Atom *atom = t->atoms[0];
        if (t->degree > 1 || !atom_is_magnitude(a, atom)) continue;
        const Index *rest =
            index_sub(a, x, index_scale(a, index_max(a, atom->left, atom->right), t->coefficient));
        const Index *part = index_scale(a, atom->left, t->coefficient);
        Value *one = ir_nonnegative(b, index_add(a, rest, part));
        return ir_binary(b, t->coefficient < 0 ? OP_AND : OP_OR, one,
                         ir_nonnegative(b, index_sub(a, rest, part)));
    }
    return ir_nonnegative(b, x);
}

// As arithmetic on a position, `j & 511`, `j >> 1` and `j << 1` need no gather. NULL for all else.
static Value *bits_as_arithmetic(Builder *b, Op op, Value *left, const Index *y) {
    enum { LONGEST_SHIFT = 20 };
    int64_t n = y->constant;
    if (!index_is_const(y) || n < 1 || !index_is_position(ir_as_index(b->algebra, left)))
        return NULL;
    if (op == OP_AND)
        return n & (n + 1) ? NULL : ir_binary(b, OP_MOD, left, ir_int(b, DT_I64, n + 1));
    if ((op != OP_SHL && op != OP_SHR) || n > LONGEST_SHIFT) return NULL;
    return ir_binary(b, op == OP_SHL ? OP_MUL : OP_FLOORDIV, left, ir_int(b, DT_I64, 1 << n));
}

static Value *op_on_indices(Builder *b, Op op, Value *left, Value *right) {
    Algebra *a = b->algebra;
    const Index *x = ir_as_index(a, left), *y = ir_as_index(a, right);
    if (!is_tame(x) || !is_tame(y)) return NULL;
    if (op == OP_AND || op == OP_SHL || op == OP_SHR) return bits_as_arithmetic(b, op, left, y);
    if (op == OP_LE) return compare_with_zero(b, index_sub(a, y, x));
    if (op == OP_LT) return compare_with_zero(b, index_offset(a, index_sub(a, y, x), -1));
    if (op == OP_EQ) return ir_index_equal(b, x, y);
    if (op == OP_NE) return ir_unary(b, OP_NOT, ir_index_equal(b, x, y));
    if (op == OP_MUL && fabs(index_estimate(x) * index_estimate(y)) > 0x1p54) return NULL;
    const Index *result = index_operation(a, op, x, y);
    if (!result || !is_tame(result) || index_may_well_wrap(result)) return NULL;
    if (op == OP_ADD || op == OP_SUB || op == OP_MUL) ir_forbid_wrapping(b, result);
    return ir_index(b, result);
}

static bool is_number(const Value *x, int n) {
    Scalar known;
    if (!value_constant(x, &known)) return false;
    return dtype_is_float(x->type.dtype) ? known.f == n && !signbit(known.f) : known.i == n;
}

static bool is_negative_zero(const Value *x) {
    Scalar known;
    return value_constant(x, &known) && dtype_is_float(x->type.dtype) && known.f == 0 &&
           signbit(known.f);
}

static Value *simplify_logic(Op op, Value *x, Value *y) {
    if (op != OP_AND && op != OP_OR) return NULL;
    int neutral = op == OP_AND;
    if (x == y || is_number(y, neutral) || is_number(x, !neutral)) return x;
    return is_number(x, neutral) || is_number(y, !neutral) ? y : NULL;
}

static Value *simplify_not(Builder *b, Value *x) {
    if (value_op(x, OP_NOT)) return x->def->operands.items[0];
    if (!value_def(x, IR_NONNEG)) return NULL;
    const Index *negated = index_scale(b->algebra, x->def->indices.items[0], -1);
    return ir_nonnegative(b, index_offset(b->algebra, negated, -1));
}

static Value *simplify_select(Builder *b, Value *condition, Value *x, Value *y) {
    if (x == y || is_number(condition, 1)) return x;
    if (is_number(condition, 0)) return y;
    if (x->type.dtype != DT_BOOL) return NULL;
    if (is_number(y, 0)) return ir_binary(b, OP_AND, condition, x);
    if (is_number(x, 0)) return ir_binary(b, OP_AND, ir_unary(b, OP_NOT, condition), y);
    return is_number(x, 1) ? ir_binary(b, OP_OR, condition, y) : NULL;
}

// Dividing by a power of two is exactly multiplying by its reciprocal.
static Value *simplify_division(Builder *b, Value *x, Value *y) {
    Scalar known;
    int exponent;
    if (!value_constant(y, &known) || fabs(frexp(known.f, &exponent)) != 0.5 || abs(exponent) > 100)
        return NULL;
    return ir_binary(b, OP_MUL, x, ir_float(b, x->type.dtype, 1 / known.f));
}

// So `tril(ones(shape)) == 0` is a condition on the axes again.
static Value *compare_choice(Builder *b, Op op, const Instr *select, Value *y) {
    Value *const *parts = select->operands.items;
    return ir_select(b, parts[0], ir_binary(b, op, parts[1], y), ir_binary(b, op, parts[2], y));
}

// Only identities that hold for every float, NaN and -0 included.
static Value *simplify(Builder *b, Op op, Value *const *operands) {
    if (op == OP_SELECT) return simplify_select(b, operands[0], operands[1], operands[2]);
    Value *x = operands[0], *y = operands[op_info[op].arity - 1];
    DType t = x->type.dtype;
    if (op == OP_NOT) return simplify_not(b, x);
    if (t == DT_BOOL) return simplify_logic(op, x, y);
    if (op_info[op].gives_bool && chooses_constant(x) && value_def(y, IR_CONST))
        return compare_choice(b, op, x->def, y);
    if (op == OP_DIV) return simplify_division(b, x, y);
    if (op == OP_MUL && (is_number(x, 1) || is_number(y, 1))) return is_number(y, 1) ? x : y;
    if (op == OP_SUB && is_number(y, 0)) return x;
    if (op == OP_ADD && is_negative_zero(x)) return y;
    if (op == OP_ADD && !dtype_is_float(t) && (is_number(x, 0) || is_number(y, 0)))
        return is_number(y, 0) ? x : y;
    return t == DT_I64 ? op_on_indices(b, op, x, y) : NULL;
}

static Value *op_in_f32(Builder *b, Op op, Value *const *operands, DType half) {
    Value *widened[3] = {0};
    for (int i = 0; i < op_info[op].arity; i++) widened[i] = ir_cast(b, operands[i], DT_F32);
    Value *result = ir_op(b, op, widened);
    return op_info[op].gives_bool ? result : ir_narrow(b, result, half);
}

Value *ir_op(Builder *b, Op op, Value *const *operands) {
    int arity = op_info[op].arity, constants = 0;
    DType t = operands[arity - 1]->type.dtype, result = op_info[op].gives_bool ? DT_BOOL : t;
    if (dtype_is_half(t) && op != OP_SELECT) return op_in_f32(b, op, operands, t);
    Scalar known[3];
    for (int i = 0; i < arity; i++) constants += value_constant(operands[i], &known[i]);
    if (constants == arity && op != OP_SELECT && op_folds(op))
        return ir_const(b, result, op_evaluate(op, t, known));
    Value *simpler = simplify(b, op, operands);
    if (simpler) return simpler;
    Instr probe = {.kind = IR_OP, .op = op, .operands = borrowed(operands, arity)};
    Value *value = shared_scalar(b, probe, result);
    if (op != OP_SELECT) range_note(b->algebra, value);
    return value;
}

Value *ir_unary(Builder *b, Op op, Value *x) { return ir_op(b, op, (Value *[]){x, x, x}); }

Value *ir_binary(Builder *b, Op op, Value *x, Value *y) {
    return ir_op(b, op, (Value *[]){x, y, y});
}

Value *ir_select(Builder *b, Value *condition, Value *x, Value *y) {
    return ir_op(b, OP_SELECT, (Value *[]){condition, x, y});
}

Value *ir_fold(Builder *b, Combine how, ValueList terms) {
    Value *total = terms.items[0];
    for (int i = 1; i < terms.count; i++)
        total = ir_binary(b, combine_op(how), total, terms.items[i]);
    return total;
}

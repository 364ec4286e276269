// Powers with a constant or a small exponent, which products and roots give far more cheaply than
// `pow` does.
#include "ir/build.h"

#include "ir/nest.h"

#include <math.h>
#include <stdlib.h>

enum { LARGEST_UNROLLED_POWER = 8, LARGEST_CAREFUL_POWER = 64 };

static Value *multiply_out(Builder *b, Value *x, int64_t power) {
    if (power == 1) return x;
    Value *root = multiply_out(b, x, power / 2), *square = ir_binary(b, OP_MUL, root, root);
    return power % 2 ? ir_binary(b, OP_MUL, square, x) : square;
}

// x ** 0.5 differs from sqrt(x) only at -inf, and at -0, which adding 0 mends.
static Value *half_power(Builder *b, Value *x) {
    DType t = x->type.dtype;
    Value *is_lowest = ir_binary(b, OP_EQ, x, ir_float(b, t, -INFINITY));
    return ir_select(b, is_lowest, ir_float(b, t, INFINITY),
                     ir_binary(b, OP_ADD, ir_unary(b, OP_SQRT, x), ir_float(b, t, 0)));
}

// Likewise x ** -0.5 and rsqrt(x).
static Value *negative_half_power(Builder *b, Value *x) {
    DType t = x->type.dtype;
    Value *root = ir_unary(b, OP_RSQRT, ir_binary(b, OP_ADD, x, ir_float(b, t, 0)));
    return ir_select(b, ir_binary(b, OP_EQ, x, ir_float(b, t, -INFINITY)), ir_float(b, t, 0), root);
}

static bool is_count(Algebra *a, Value *y) {
    const Index *x = ir_as_index(a, y);
    return index_is_position(x) && index_nonnegative(a, x);
}

static Value *alternating_sign(Builder *b, const Index *count) {
    Algebra *a = b->algebra;
    const Index *parity = index_mod(a, count, index_const(a, 2));
    return ir_index(b, index_offset(a, index_scale(a, parity, -2), 1));
}

Value *ir_power(Builder *b, Value *x, Value *y) {
    DType t = x->type.dtype;
    Scalar number;
    if (t == DT_I64 && value_constant(x, &number) && number.i == -1 && is_count(b->algebra, y))
        return alternating_sign(b, ir_as_index(b->algebra, y));
    if (!value_constant(y, &number) || (dtype_is_float(t) && value_constant(x, &(Scalar){0})))
        return ir_binary(b, OP_POW, x, y);
    double exponent = td_element_convert(number, t, DT_F64).f;
    if (exponent == 0) return ir_int(b, t, 1);
    if (exponent == 0.5) return half_power(b, x);
    if (exponent == -0.5) return negative_half_power(b, x);
    if (exponent == -1.5)
        return ir_binary(b, OP_DIV, negative_half_power(b, x), ir_unary(b, OP_ABS, x));
    if (exponent != floor(exponent) || fabs(exponent) > LARGEST_UNROLLED_POWER)
        return ir_binary(b, OP_POW, x, y);
    if (exponent > 0) return multiply_out(b, x, (int64_t)exponent);
    if (!dtype_is_float(t)) return ir_binary(b, OP_POW, x, y);
    // Dividing first keeps a result that is merely tiny from passing through infinity.
    return multiply_out(b, ir_binary(b, OP_DIV, ir_int(b, t, 1), x), (int64_t)-exponent);
}

static bool is_at_most(Algebra *a, const Index *count, int64_t most) {
    return index_nonnegative(a, index_sub(a, index_const(a, most), count));
}

// NULL unless the exponent is an index that is small enough for square_and_multiply.
static const Index *small_count(Algebra *a, const Value *y) {
    const Instr *cast = value_def(y, IR_CAST);
    if (!cast || cast->operands.items[0]->type.dtype != DT_I64) return NULL;
    const Index *count = ir_as_index(a, cast->operands.items[0]);
    int64_t most = y->type.dtype == DT_F32 ? LARGEST_CAREFUL_POWER : LARGEST_UNROLLED_POWER;
    return index_nonnegative(a, count) && is_at_most(a, count, most) ? count : NULL;
}

// Where a short loop over the exponents is written out, the choices go.
static Value *square_and_multiply(Builder *b, Value *x, const Index *count) {
    Algebra *a = b->algebra;
    DType t = x->type.dtype, wide = is_at_most(a, count, LARGEST_UNROLLED_POWER) ? t : DT_F64;
    Value *one = ir_int(b, wide, 1), *product = one, *square = ir_cast(b, x, wide);
    for (int64_t bit = 1; bit <= LARGEST_CAREFUL_POWER && !is_at_most(a, count, bit - 1);
         bit *= 2) {
        const Index *low_bits = index_mod(a, count, index_const(a, 2 * bit));
        Value *is_set = ir_nonnegative(b, index_offset(a, low_bits, -bit));
        product = ir_binary(b, OP_MUL, product, ir_select(b, is_set, square, one));
        square = ir_binary(b, OP_MUL, square, square);
    }
    return ir_cast(b, product, t);
}

// A number, and what rounding took from it. `error` is NULL if nothing.
typedef struct {
    Value *value, *error;
} Pair;

static Value *multiply_add(Builder *b, Value *x, Value *y, Value *z) {
    return ir_op(b, OP_FMA, (Value *[]){x, y, z});
}

static Pair pair_product(Builder *b, Pair x, Pair y) {
    Value *product = ir_binary(b, OP_MUL, x.value, y.value);
    Value *error = multiply_add(b, x.value, y.value, ir_unary(b, OP_NEG, product));
    if (x.error) error = multiply_add(b, x.error, y.value, error);
    return (Pair){product, y.error ? multiply_add(b, y.error, x.value, error) : error};
}

static Pair pair_power(Builder *b, Pair x, int64_t power) {
    if (power == 1) return x;
    Pair root = pair_power(b, x, power / 2), square = pair_product(b, root, root);
    return power % 2 ? pair_product(b, square, x) : square;
}

// So many plain products would be several ulp off. Of an infinity or a zero the error means
// nothing.
static Value *multiply_out_carefully(Builder *b, Value *x, int64_t power) {
    Pair base = {x, NULL};
    if (power < 0) {
        Value *one = ir_int(b, x->type.dtype, 1);
        base.value = ir_binary(b, OP_DIV, one, x);
        base.error = ir_binary(b, OP_MUL, multiply_add(b, ir_unary(b, OP_NEG, x), base.value, one),
                               base.value);
    }
    Pair whole = pair_power(b, base, llabs(power));
    Value *counts =
        ir_binary(b, OP_LT, ir_unary(b, OP_ABS, whole.error), ir_unary(b, OP_ABS, whole.value));
    return ir_select(b, counts, ir_binary(b, OP_ADD, whole.value, whole.error), whole.value);
}

bool ir_power_is_plain(Algebra *a, const Value *y) {
    Scalar known;
    if (!value_constant(y, &known)) return small_count(a, y);
    double quarters = 4 * known.f;
    if (known.f == floor(known.f)) return fabs(known.f) <= LARGEST_CAREFUL_POWER;
    return quarters == 1 || fabs(quarters) == 2 || fabs(quarters) == 6 || quarters == 10;
}

Value *ir_plain_power(Builder *b, Value *x, Value *y) {
    Scalar known;
    if (!ir_power_is_plain(b->algebra, y)) return ir_binary(b, OP_POW, x, y);
    if (!value_constant(y, &known)) return square_and_multiply(b, x, small_count(b->algebra, y));
    if (fabs(known.f) > LARGEST_UNROLLED_POWER)
        return multiply_out_carefully(b, x, (int64_t)known.f);
    if (known.f == 0.25) return ir_unary(b, OP_SQRT, half_power(b, x));
    if (known.f != 1.5 && known.f != 2.5) return ir_power(b, x, y);
    Value *size = ir_unary(b, OP_ABS, x), *product = ir_binary(b, OP_MUL, half_power(b, x), size);
    return known.f == 1.5 ? product : ir_binary(b, OP_MUL, product, size);
}

// Powers with a constant exponent, which products and roots give far more cheaply than `pow` does.
#include "ir/build.h"

#include <math.h>

enum { LARGEST_UNROLLED_POWER = 8 };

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

Value *ir_power(Builder *b, Value *x, Value *y) {
    DType t = x->type.dtype;
    Scalar number;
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

// No partial product leaves the range unless the whole does.
Value *ir_power_by_roots(Builder *b, Value *x, Value *y) {
    Scalar exponent;
    if (!value_constant(y, &exponent) || !dtype_is_float(x->type.dtype)) return ir_power(b, x, y);
    if (exponent.f == 0.25) return ir_unary(b, OP_SQRT, half_power(b, x));
    if (exponent.f != 1.5 && exponent.f != 2.5) return ir_power(b, x, y);
    Value *size = ir_unary(b, OP_ABS, x), *product = ir_binary(b, OP_MUL, half_power(b, x), size);
    return exponent.f == 1.5 ? product : ir_binary(b, OP_MUL, product, size);
}

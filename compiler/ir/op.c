// The table of element operations, and their plain meaning. Integers are computed in 64 bits and
// floats in double, and the result is then converted to the operands' type.
#include "ir/op.h"

#include <math.h>

#define OP_AS_INFO(tag, name, arity, types, gives_bool, cost)                                      \
    [OP_##tag] = {name, arity, types, gives_bool, cost},
const OpInfo op_info[] = {OPS(OP_AS_INFO)};
const int op_count = (int)(sizeof op_info / sizeof op_info[0]);

bool op_accepts(Op op, DType t) {
    if (op_info[op].types == ON_I32) return t == DT_I32;
    if (op_info[op].types == ON_F32) return t == DT_F32;
    switch (dtype_kind(t)) {
    case KIND_BOOL: return op_info[op].types & ON_BOOL;
    case KIND_SIGNED:
    case KIND_UNSIGNED: return op_info[op].types & ON_INT;
    case KIND_FLOAT: return dtype_is_half(t) ? op == OP_SELECT : op_info[op].types & ON_FLOAT;
    case KIND_ADDRESS: return op == OP_SELECT;
    }
    return false;
}

static bool is_less(DType t, Scalar x, Scalar y) {
    if (dtype_is_float(t)) return x.f < y.f;
    return t == DT_U64 ? (uint64_t)x.i < (uint64_t)y.i : x.i < y.i;
}

static bool is_equal(DType t, Scalar x, Scalar y) {
    return dtype_is_float(t) ? x.f == y.f : x.i == y.i;
}

static bool is_nan(DType t, Scalar x) { return dtype_is_float(t) && isnan(x.f); }

static uint64_t integer_floordiv(bool is_signed, uint64_t x, uint64_t y) {
    if (y == 0) return 0;
    if (!is_signed) return x / y;
    int64_t n = (int64_t)x, d = (int64_t)y;
    if (d == -1) return -x; // The smallest n would trap.
    return (uint64_t)(n / d - (n % d != 0 && (n < 0) != (d < 0)));
}

static uint64_t integer_pow(uint64_t base, uint64_t exponent) {
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}

static int64_t dot_bytes(uint64_t x, uint64_t y) {
    int64_t sum = 0;
    for (int at = 0; at < 32; at += 8) sum += (int64_t)(uint8_t)(x >> at) * (int8_t)(y >> at);
    return sum;
}

// Unsigned arithmetic, because it wraps. Bools come here too.
static uint64_t integer_result(Op op, DType t, uint64_t x, uint64_t y, uint64_t z) {
    bool is_signed = dtype_is_signed(t), x_is_negative = is_signed && (int64_t)x < 0;
    bool shifts_out = y >= 8 * (uint64_t)dtype_bytes(t);
    switch (op) {
    case OP_ADD: return x + y;
    case OP_SUB: return x - y;
    case OP_MUL: return x * y;
    case OP_FLOORDIV: return integer_floordiv(is_signed, x, y);
    case OP_MOD: return y ? x - y * integer_floordiv(is_signed, x, y) : 0;
    case OP_POW: return is_signed && (int64_t)y < 0 ? 0 : integer_pow(x, y);
    case OP_NEG: return -x;
    case OP_ABS: return x_is_negative ? -x : x;
    case OP_AND: return x & y;
    case OP_OR: return x | y;
    case OP_XOR: return x ^ y;
    case OP_NOT: return t == DT_BOOL ? !x : ~x;
    case OP_DOT_PAIRS:
        return (uint64_t)((int64_t)(int16_t)x * (int16_t)y +
                          (int64_t)(int16_t)(x >> 16) * (int16_t)(y >> 16));
    case OP_DOT_BYTES: return (uint64_t)dot_bytes(x, y) + z;
    case OP_SHL: return shifts_out ? 0 : x << y;
    case OP_SHR:
        if (x_is_negative) return shifts_out ? UINT64_MAX : ~(~x >> y);
        return shifts_out ? 0 : x >> y;
    default: return 0;
    }
}

// The remainder takes the divisor's sign.
static double float_mod(double x, double y) {
    double rest = fmod(x, y);
    if (rest == 0) return copysign(0, y);
    return (rest < 0) != (y < 0) ? rest + y : rest;
}

// Goes through the exact remainder, because x / y may round up to a whole number.
static double float_floordiv(double x, double y) {
    if (y == 0) return x / y;
    double rest = fmod(x, y);
    double quotient = nearbyint((x - rest) / y) - (rest != 0 && (rest < 0) != (y < 0));
    return quotient == 0 ? copysign(0, x / y) : quotient;
}

static double float_result(Op op, DType t, double x, double y, double z) {
    switch (op) {
    case OP_ADD: return x + y;
    case OP_SUB: return x - y;
    case OP_MUL: return x * y;
    case OP_DIV: return x / y;
    case OP_FLOORDIV: return float_floordiv(x, y);
    case OP_MOD: return float_mod(x, y);
    case OP_POW: return pow(x, y);
    case OP_FMA: return t == DT_F64 ? fma(x, y, z) : fmaf((float)x, (float)y, (float)z);
    case OP_NEG: return -x;
    case OP_ABS: return fabs(x);
    case OP_FLOOR: return floor(x);
    case OP_CEIL: return ceil(x);
    case OP_ROUND: return nearbyint(x);
    case OP_SQRT: return sqrt(x);
    case OP_RSQRT: return 1 / sqrt(x);
    case OP_EXP: return exp(x);
    case OP_EXP2: return exp2(x);
    case OP_EXPM1: return expm1(x);
    case OP_LOG: return log(x);
    case OP_LOG2: return log2(x);
    case OP_LOG1P: return log1p(x);
    case OP_SIN: return sin(x);
    case OP_COS: return cos(x);
    case OP_TAN: return tan(x);
    case OP_ASIN: return asin(x);
    case OP_ACOS: return acos(x);
    case OP_ATAN: return atan(x);
    case OP_ATAN2: return atan2(x, y);
    case OP_SINH: return sinh(x);
    case OP_COSH: return cosh(x);
    case OP_TANH: return tanh(x);
    case OP_ERF: return erf(x);
    default: return NAN;
    }
}

Scalar op_evaluate(Op op, DType t, const Scalar *operands) {
    int arity = op_info[op].arity;
    Scalar x = operands[0], y = arity > 1 ? operands[1] : x, z = arity > 2 ? operands[2] : x;
    switch (op) {
    case OP_SELECT: return x.i ? y : z;
    case OP_EQ: return (Scalar){.i = is_equal(t, x, y)};
    case OP_NE: return (Scalar){.i = !is_equal(t, x, y)};
    case OP_LT: return (Scalar){.i = is_less(t, x, y)};
    case OP_LE: return (Scalar){.i = is_less(t, x, y) || is_equal(t, x, y)};
    case OP_MIN: return is_nan(t, y) || is_less(t, y, x) ? y : x;
    case OP_MAX: return is_nan(t, y) || is_less(t, x, y) ? y : x;
    default: break;
    }
    if (dtype_is_float(t))
        return td_element_convert((Scalar){.f = float_result(op, t, x.f, y.f, z.f)}, DT_F64, t);
    uint64_t bits = integer_result(op, t, (uint64_t)x.i, (uint64_t)y.i, (uint64_t)z.i);
    return td_element_convert((Scalar){.i = (int64_t)bits}, DT_I64, t);
}

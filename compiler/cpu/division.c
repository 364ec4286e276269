// Division of floats. It is always correctly rounded, but need not always wait for the divider.
#include "cpu/maths.h"

#include <math.h>

// Whether x times high + low, as one product and one multiply-add, is the quotient of every byte.
static bool reciprocal_is_exact(DType t, Scalar divisor, Scalar high, Scalar low) {
    for (int byte = 0; byte <= UINT8_MAX; byte++) {
        Scalar x = {.f = byte}, small = op_evaluate(OP_MUL, t, (Scalar[]){x, low});
        Scalar product = op_evaluate(OP_FMA, t, (Scalar[]){x, high, small});
        if (product.i != op_evaluate(OP_DIV, t, (Scalar[]){x, divisor}).i) return false;
    }
    return true;
}

// Dividing pixels by 255 would be most of the work of converting an image.
Vector *maths_divide(Vector *x, Vector *y) {
    if (!x->holds_bytes || !y->is_constant || y->constant.f < 1 || !has_fma(x->e))
        return v_div(x, y);
    double divisor = y->constant.f;
    Vector *high = v_float(x, 1 / divisor);
    Vector *low = v_float(x, fma(-high->constant.f, divisor, 1) / divisor);
    if (!low->constant.f ||
        !reciprocal_is_exact(x->dtype, y->constant, high->constant, low->constant))
        return v_div(x, y);
    return v_fma(x, high, v_mul(x, low));
}

// Of 32-bit words. That also serves for f64, whose upper word decides.
static Vector *extreme_of_parts(Vector *(*extreme)(Vector *, Vector *), DType word, Vector *x) {
    int lanes = v_part_lanes(x), words = lanes * dtype_bytes(x->dtype) / 4;
    Vector *result = NULL;
    for (int i = 0; i < x->count; i++) {
        Vector *part = v_recast(v_part(x, i), word, words);
        result = result ? extreme(result, part) : part;
    }
    return v_recast(result, x->dtype, lanes);
}

// A mask that has a lane set unless `y` is positive and modest, and each `x` is zero or far from
// the ends of the range. Then nothing in by_reciprocal overflows or is subnormal.
static Vector *some_need_divider(Vector *x, Vector *y) {
    int bias = exponent_bias(x);
    DType whole = x->dtype == DT_F32 ? DT_I32 : DT_I64;
    Vector *bits = v_as(whole, v_abs(x)), *below = v_sub(bits, v_int(bits, 1)); // Zero gives NaN.
    Vector *least = v_as(x->dtype, extreme_of_parts(v_at_most, DT_U32, below));
    Vector *most = extreme_of_parts(v_at_least, DT_I32, below);
    Vector *suits =
        v_and(v_le(v_float(y, ldexp(1, -bias / 4)), y), v_le(y, v_float(y, ldexp(1, bias / 4))));
    Vector *highest = v_select(suits, v_as(whole, v_float(y, ldexp(1, bias / 2))), v_int(most, -2));
    double lowest = ldexp(1, 2 * fraction_bits(x) + 4 - bias);
    return v_or(v_lt(least, v_float(least, lowest)), v_lt(highest, most));
}

// One correction by the exact remainder gives the correctly rounded quotient, as Markstein showed.
// The signs are placed so that a zero keeps its own.
static Vector *by_reciprocal(Vector *x, Vector *y) {
    Vector *reciprocal = v_div(v_float(y, 1), y), *guess = v_mul(x, reciprocal);
    return v_fma(v_neg(v_fma(guess, y, v_neg(x))), reciprocal, guess);
}

// The divider and the multipliers take half of the registers each, and work side by side.
Vector *maths_divide_by_invariant(Vector *x, Vector *y) {
    enum { MOST_PARTS = 4 }; // More would be spilled around the branch.
    if (x->e->target->isa < ISA_AVX2 || x->count < 2 || x->count > MOST_PARTS || x->holds_bytes)
        return maths_divide(x, y);
    Translation *e = x->e;
    Vector *first = v_half(x, 0), *second = v_half(x, 1), *divisor = v_half(y, 0);
    Vector *divided = v_div(first, divisor);
    Variable *rest = v_variable_new(e, x->dtype, second->lanes);
    LLVMBasicBlockRef slow = v_block_new(e), quick = v_block_new(e), after = v_block_new(e);
    v_block_branch(v_any(some_need_divider(second, v_part(y, 0))), slow, quick, true);
    v_block_enter(e, slow);
    v_variable_set(rest, v_div(second, divisor));
    v_block_jump(e, after);
    v_block_enter(e, quick);
    v_variable_set(rest, by_reciprocal(second, divisor));
    v_rarely_end(e, after);
    return v_join(divided, v_variable_get(rest));
}

// The exponential and the functions made from it. Each splits its argument into a whole number of
// doublings and a small rest, which goes to a polynomial.
#include "cpu/maths.h"

#include <math.h>

// Beyond these e^x rounds to zero, and even half of it overflows.
static double exp_lowest(const Vector *x) { return by_type(x, -103.97208, -745.1332191019412); }
static double exp_highest(const Vector *x) { return by_type(x, 90, 711); }

static Vector *zero_where(Vector *mask, Vector *x) {
    return mask ? v_select(mask, v_int(x, 0), x) : x;
}

// x times 2^(n + doublings), or zero where it vanishes. The bias of n is `doublings` more than
// twice the type's. It may take two factors, since the power may be out of range; only the last
// rounds.
static Vector *scale(Vector *x, Whole n, int doublings, Vector *vanishes) {
    if (has_field_instructions(x)) {
        Vector *power = doublings ? v_add(n.value, v_float(x, doublings)) : n.value;
        return zero_where(vanishes, times_power_of_two(x, power));
    }
    int width = fraction_bits(x);
    Vector *bits = zero_where(vanishes, n.bits);
    Vector *first = v_and(v_shl_by(bits, width - 1), v_bits(v_float(x, INFINITY)));
    Vector *second = v_sub(v_shl_by(bits, width), first);
    return v_mul(v_mul(x, v_as(x->dtype, first)), v_as(x->dtype, second));
}

// e^(x + tail) over 2^n.
static Vector *exp_of_rest(Vector *x, Vector *tail, Whole n) {
    const Coefficients *k = coefficients(x);
    Vector *r = subtract_multiple(x, n.value, &k->ln2), *one = v_float(x, 1);
    if (tail) r = v_add(r, tail);
    return v_fma(v_fma(v_polynomial(r, &k->exp), r, one), r, one);
}

// e^(x + tail) times 2^doublings. Lanes that vanish compute e^0 and scale it by zero, because a
// product that underflows takes a slow assist. `tail` and `vanishes` may be NULL.
static Vector *scaled_exp(Vector *x, Vector *tail, Vector *vanishes, int doublings) {
    x = v_at_most(zero_where(vanishes, x), v_float(x, exp_highest(x)));
    Whole n = nearest_whole(x, v_float(x, M_LOG2E), 2 * exponent_bias(x) + doublings);
    return scale(exp_of_rest(x, tail, n), n, doublings, vanishes);
}

Vector *maths_exp_of_sum(Vector *x, Vector *tail) {
    Vector *vanishes = v_lt(x, v_float(x, exp_lowest(x)));
    if (tail) tail = v_select(v_lt(v_abs(x), v_float(x, -exp_lowest(x))), tail, v_float(x, 0));
    return scaled_exp(x, tail, vanishes, 0);
}

// Mends the lanes of `sum`, a float with n added to its exponent, in which that has left its range.
// `shifted` is n plus `shifter`. An addition rounds subnormal results, where a product would be
// slow.
static Vector *mend_extremes(Vector *sum, Vector *shifted, double shifter) {
    int bias = exponent_bias(sum), width = fraction_bits(sum);
    DType whole = sum->dtype == DT_F32 ? DT_I32 : DT_I64;
    Vector *bits = v_as(whole, sum), *unit = v_float(sum, ldexp(1, width)),
           *infinity = v_float(sum, INFINITY);
    Vector *in_units =
        v_as(sum->dtype, v_add(bits, v_int(bits, (int64_t)(bias - 1 + width) << width)));
    Vector *subnormal = v_sub(v_as(whole, v_add(in_units, unit)), v_as(whole, unit));
    bits = v_select(v_lt(bits, v_int(bits, INT64_C(1) << width)), subnormal,
                    v_at_most(bits, v_as(whole, infinity)));
    Vector *near =
        zero_where(v_lt(shifted, v_float(sum, shifter - bias - width)), v_as(sum->dtype, bits));
    return v_select(v_le(shifted, v_float(sum, shifter + bias + 1)), near,
                    v_add(shifted, infinity));
}

// While every result is a normal number, n is just added to its exponent.
Vector *maths_exp(Vector *x) {
    if (has_field_instructions(x)) return maths_exp_of_sum(x, NULL);
    int bias = exponent_bias(x), width = fraction_bits(x);
    double shifter = ldexp(1.5, width);
    Whole n = nearest_whole(x, v_float(x, M_LOG2E), 0);
    Vector *shifted = v_as(x->dtype, n.bits);
    Vector *sum = v_as(x->dtype, v_add(v_bits(exp_of_rest(x, NULL, n)), v_shl_by(n.bits, width)));
    Exception extreme =
        v_exception_begin(sum, some_outside(shifted, shifter + 2 - bias, shifter + bias));
    return v_exception_end(extreme, mend_extremes(sum, shifted, shifter));
}

Vector *maths_exp2(Vector *x) {
    int bias = exponent_bias(x);
    Vector *vanishes = v_le(x, v_float(x, -bias - fraction_bits(x)));
    x = v_at_most(zero_where(vanishes, x), v_float(x, bias + 1));
    Whole n = nearest_whole(x, NULL, 2 * bias);
    Vector *r = v_sub(x, n.value);
    Vector *power = v_fma(v_polynomial(r, &coefficients(x)->exp2), r, v_float(x, 1));
    return scale(power, n, 0, vanishes);
}

static Vector *clamp(Vector *x, double low, double high) {
    return v_at_most(v_at_least(x, v_float(x, low)), v_float(x, high));
}

// 2^n (e^r - 1) + (2^n - 1), worked at half size so that 2^n cannot overflow.
Vector *maths_expm1(Vector *x) {
    const Coefficients *k = coefficients(x);
    Vector *clamped = clamp(x, -40, by_type(x, 89, 710));
    Whole n = nearest_whole(clamped, v_float(x, M_LOG2E), exponent_bias(x) - 1);
    Vector *r = subtract_multiple(clamped, n.value, &k->ln2);
    Vector *small = v_fma(v_mul(r, r), v_polynomial(r, &k->exp), r),
           *power = power_of_two(x, n.bits);
    Vector *half = v_fma(power, small, v_sub(power, v_float(x, 0.5)));
    return v_select(v_lt(v_abs(x), v_float(x, 0x1p-60)), x, v_add(half, half));
}

// (e^a + sign e^-a) / 2, for a >= 0.
static Vector *hyperbolic(Vector *a, double sign) {
    Vector *half = scaled_exp(a, NULL, NULL, -1);
    return v_add(half, v_div(v_float(a, sign / 4), half));
}

Vector *maths_cosh(Vector *x) { return hyperbolic(v_abs(x), 1); }

Vector *maths_sinh(Vector *x) {
    Vector *a = v_abs(x), *small = odd_series(a, &coefficients(x)->sinh);
    return with_sign_of(v_select(v_lt(a, v_float(x, 1)), small, hyperbolic(a, -1)), x);
}

// With x = n ln(2) / 2 + r, the first term's tanh is (2^n - 1) / (2^n + 1), and the addition
// formula joins it to tanh r. The order of the operations keeps the sign of a zero.
Vector *maths_tanh(Vector *x) {
    double limit = by_type(x, 10, 20);
    x = clamp(x, -limit, limit);
    Whole n = nearest_whole(x, v_float(x, 2 * M_LOG2E), exponent_bias(x));
    Vector *r = v_fma(n.value, v_float(x, -M_LN2 / 2), x), *square = v_mul(r, r);
    Vector *one = v_float(x, 1), *power = power_of_two(x, n.bits);
    Vector *small = v_mul(r, v_fma(v_polynomial(square, &coefficients(x)->tanh), square, one));
    Vector *above = v_add(power, one), *below = v_neg(v_sub(one, power));
    return v_div(v_fma(small, above, below), v_fma(small, below, above));
}

// Its chain of operations is half as long as that below, and errs less.
static Vector *erf_by_pieces(Vector *x) {
    Vector *a = v_at_most(v_abs(x), v_float(x, 4 - 0x1p-22));
    return with_sign_of(piecewise_polynomial(a, coefficients(x)->erf_pieces), x);
}

// 1 - 2^(a P(a)), taken as (1 - 2^n) - 2^n (2^r - 1) so that nothing cancels near zero.
Vector *maths_erf(Vector *x) {
    if (x->dtype == DT_F32 && x->e->target->isa == ISA_AVX2) return erf_by_pieces(x);
    const Coefficients *k = coefficients(x);
    Vector *a = v_at_most(v_abs(x), v_float(x, by_type(x, 4, 6))),
           *slope = v_polynomial(a, &k->erf);
    Whole n = nearest_whole(a, slope, exponent_bias(x));
    Vector *r = v_fma(a, slope, v_neg(n.value)), *power = power_of_two(x, n.bits);
    Vector *rest = v_sub(v_float(x, 1), power);
    return with_sign_of(v_fma(v_neg(v_mul(power, r)), v_polynomial(r, &k->exp2), rest), x);
}

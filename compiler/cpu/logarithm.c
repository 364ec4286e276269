// Logarithms and powers. With x = 2^e (1 + f) and s = f / (2 + f), ln(1 + f) is an odd series in s
// that converges fast.
#include "cpu/maths.h"

#include <float.h>
#include <math.h>

// 1 + f lies between sqrt(1/2) and sqrt(2), whatever x is. Where x is not a positive finite number,
// e is already the logarithm: an infinity or NaN, which then swamps the rest.
typedef struct {
    Vector *e, *f;
} Split;

// For a negative x, f is NaN instead.
static Split split_by_fields(Vector *x) {
    Vector *e = exponent_field(x), *fraction = fraction_field(x), *one = v_float(x, 1);
    Vector *is_high = v_le(v_float(x, M_SQRT2), fraction);
    Vector *factor = v_select(is_high, v_float(x, 0.5), one);
    return (Split){v_select(is_high, v_add(e, one), e), v_fma(fraction, factor, v_neg(one))};
}

// The part of `bits` above the fraction, as a float like x. AVX2 can neither shift nor convert an
// i64 with its sign, but in the low bits of 2^width a biased exponent is a float already.
static Vector *signed_exponent(Vector *x, Vector *bits) {
    int width = fraction_bits(x);
    if (x->dtype == DT_F32) return v_cast(LLVMSIToFP, v_shr_by(v_as(DT_I32, bits), width), DT_F32);
    double base = ldexp(1, width);
    Vector *biased = v_shr_by(v_add(bits, v_bits(v_float(x, 1))), width);
    return v_sub(v_as(x->dtype, v_or(biased, v_bits(v_float(x, base)))),
                 v_float(x, base + exponent_bias(x)));
}

// Of a positive normal number, with `offset` added to e.
static Split split_by_bits(Vector *x, Vector *offset) {
    int width = fraction_bits(x);
    Vector *lowest = v_bits(v_float(x, M_SQRT1_2)), *one = v_float(x, 1);
    Vector *bits = v_sub(v_bits(x), lowest);
    Vector *fraction = v_add(v_and(bits, v_int(bits, (INT64_C(1) << width) - 1)), lowest);
    Vector *e = signed_exponent(x, bits);
    return (Split){offset ? v_add(e, offset) : e, v_sub(v_as(x->dtype, fraction), one)};
}

static Split split_any(Vector *x, double least_normal) {
    Vector *is_tiny = v_lt(x, v_float(x, least_normal));
    Vector *zero = v_float(x, 0), *infinity = v_float(x, INFINITY);
    Vector *offset = v_select(is_tiny, v_float(x, -fraction_bits(x)), zero);
    offset = v_select(v_eq(x, zero), v_neg(infinity), offset);
    offset = v_select(v_eq(x, infinity), infinity, offset);
    offset = v_select(v_le(zero, x), offset, v_as(x->dtype, v_int(v_bits(x), -1)));
    return split_by_bits(v_select(is_tiny, v_mul(x, v_float(x, ldexp(1, fraction_bits(x)))), x),
                         offset);
}

static Split split_exponent(Vector *x) {
    if (has_field_instructions(x)) return split_by_fields(x);
    double least_normal = by_type(x, FLT_MIN, DBL_MIN);
    Split usual = split_by_bits(x, NULL);
    Variable *e = v_variable_of(usual.e);
    Exception f =
        v_exception_begin(usual.f, some_outside(x, least_normal, by_type(x, FLT_MAX, DBL_MAX)));
    Split unusual = split_any(x, least_normal);
    v_variable_set(e, unusual.e);
    Vector *fraction = v_exception_end(f, unusual.f);
    return (Split){v_variable_get(e), fraction};
}

// 2s = f - s f, which leaves the rounding of s to the smaller term.
static Vector *log_of_fraction(Vector *f) {
    Vector *s = v_div(f, v_add(f, v_float(f, 2))), *square = v_mul(s, s);
    return v_fma(s, v_fma(square, v_polynomial(square, &coefficients(f)->log), v_neg(f)), f);
}

Vector *maths_log(Vector *x) {
    Split split = split_exponent(x);
    return v_fma(split.e, v_float(x, M_LN2), log_of_fraction(split.f));
}

Vector *maths_log2(Vector *x) {
    Split split = split_exponent(x);
    return v_fma(log_of_fraction(split.f), v_float(x, M_LOG2E), split.e);
}

// ln(1 + x) = ln(u) + (what rounding u = 1 + x lost) / u.
Vector *maths_log1p(Vector *x) {
    Vector *one = v_float(x, 1), *u = v_add(x, one);
    Vector *correction = v_div(v_sub(x, v_sub(u, one)), u);
    correction = v_select(v_is_nan(correction), v_float(x, 0), correction);
    return v_select(v_eq(u, one), x, v_add(maths_log(u), correction));
}

// A number held to twice the precision, as a sum.
typedef struct {
    Vector *high, *low;
} Wide;

// Exact if x is the larger, or zero.
static Wide exact_sum(Vector *x, Vector *y) {
    Vector *sum = v_add(x, y);
    return (Wide){sum, v_add(v_sub(x, sum), y)};
}

// Veltkamp's split: products of the halves are exact.
static Wide halves(Vector *x) {
    Vector *spread = v_mul(x, v_float(x, by_type(x, 0x1p12, 0x1p27) + 1));
    Vector *high = v_sub(spread, v_sub(spread, x));
    return (Wide){high, v_sub(x, high)};
}

static Wide exact_product(Vector *x, Vector *y) {
    Vector *product = v_mul(x, y);
    if (has_fma(x->e)) return (Wide){product, v_fma(x, y, v_neg(product))};
    Wide a = halves(x), b = halves(y);
    Vector *lost = v_fma(a.high, b.low, v_fma(a.high, b.high, v_neg(product)));
    return (Wide){product, v_fma(a.low, b.low, v_fma(a.low, b.high, lost))};
}

static Wide wide_product(Wide x, Wide y) {
    Wide product = exact_product(x.high, y.high);
    return (Wide){product.high, v_fma(x.high, y.low, v_fma(x.low, y.high, product.low))};
}

static Wide wide_sum(Wide larger, Wide smaller) {
    Wide sum = exact_sum(larger.high, smaller.high);
    return (Wide){sum.high, v_add(sum.low, v_add(larger.low, smaller.low))};
}

static Wide wide_quotient(Vector *x, Wide y) {
    Vector *inverse = v_div(v_float(x, 1), y.high), *high = v_mul(x, inverse);
    Wide back = exact_product(high, y.high);
    Vector *rest = v_sub(v_sub(x, back.high), v_fma(high, y.low, back.low));
    return (Wide){high, v_mul(rest, inverse)};
}

// ln x = e ln 2 + 2s + s^3 (2/3 + s^2 P(s^2)), with some 12 bits to spare.
static Wide wide_log(Vector *x) {
    const Coefficients *k = coefficients(x);
    Split split = split_exponent(x);
    Wide s = wide_quotient(split.f, exact_sum(v_float(x, 2), split.f));
    Wide square = wide_product(s, s);
    Wide factor = exact_sum(
        v_float(x, k->two_thirds.at[0]),
        v_fma(square.high, v_polynomial(square.high, &k->pow), v_float(x, k->two_thirds.at[1])));
    Wide twice = {v_add(s.high, s.high), v_add(s.low, s.low)};
    Wide fraction = wide_sum(twice, wide_product(wide_product(square, s), factor));
    Wide whole = {v_mul(split.e, v_float(x, k->ln2.at[0])),
                  v_mul(split.e, v_float(x, k->ln2.at[1]))};
    Wide sum = wide_sum(whole, fraction);
    sum = exact_sum(sum.high, sum.low);
    return (Wide){v_select(v_is_nan(sum.high), split.e, sum.high), sum.low};
}

static Vector *is_whole(Vector *x) { return v_eq(v_floor(x), x); }

// The special cases are those of C's pow.
Vector *maths_pow(Vector *x, Vector *y) {
    // An exponent this large is even, and overflows with any base but 1.
    Vector *huge = v_float(x, by_type(x, 0x1p32, 0x1p64));
    y = v_at_least(v_at_most(y, huge), v_neg(huge));
    Wide log = wide_log(v_abs(x)), product = exact_product(log.high, y);
    Vector *power = maths_exp_of_sum(product.high, v_fma(log.low, y, product.low));

    Vector *zero = v_float(x, 0), *one = v_float(x, 1), *y_is_whole = is_whole(y);
    Vector *y_is_odd = v_and(y_is_whole, v_not(is_whole(v_mul(y, v_float(x, 0.5)))));
    power = v_select(y_is_odd, with_sign_of(power, x), power);
    Vector *is_negative = v_and(v_lt(x, zero), v_lt(v_float(x, -INFINITY), x));
    power = v_select(v_and(is_negative, v_not(y_is_whole)), v_float(x, NAN), power);
    return v_select(v_or(v_eq(x, one), v_eq(y, zero)), one, power);
}

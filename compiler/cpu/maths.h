// Inline maths on f32 and f64 values. docs/maths.md has the methods and their measured errors.
#ifndef TD_CPU_MATHS_H
#define TD_CPU_MATHS_H

#include "cpu/coefficients.h"
#include "cpu/translate.h"

// maths.c: what the functions share.
static inline double by_type(const Vector *x, double f32, double f64) {
    return x->dtype == DT_F32 ? f32 : f64;
}
static inline int fraction_bits(const Vector *x) { return x->dtype == DT_F32 ? 23 : 52; }
static inline int exponent_bias(const Vector *x) { return x->dtype == DT_F32 ? 127 : 1023; }
static inline const Coefficients *coefficients(const Vector *x) {
    return x->dtype == DT_F32 ? &f32_coefficients : &f64_coefficients;
}

Vector *v_polynomial(Vector *x, const Terms *terms);
Vector *odd_series(Vector *x, const Terms *terms); // x + x^3 P(x^2)
// For f32 from 0 up to 4: the polynomial that its whole part names, of the rest. It needs AVX.
Vector *piecewise_polynomial(Vector *x, const Terms pieces[4]);
Vector *sign_bit(Vector *x); // As v_bits.
Vector *flip_sign(Vector *x, Vector *sign);
Vector *with_sign_of(Vector *magnitude, Vector *x);

// A mask, perhaps of fewer lanes, that has one set if any of x lies outside the two positive bounds
// or is NaN.
Vector *some_outside(Vector *x, double low, double high);

// A whole number, as a float and (plus a bias) in the low bits of an integer.
typedef struct {
    Vector *value, *bits;
} Whole;

// The one nearest to x times y, or to x if y is NULL, for numbers below 2^(fraction_bits - 1).
Whole nearest_whole(Vector *x, Vector *y, int bias);
Vector *power_of_two(const Vector *like, Vector *biased_exponent);

// AVX-512's instructions on a float's fields, which only whole registers are given.
bool has_field_instructions(const Vector *x);
Vector *times_power_of_two(Vector *x, Vector *n);
Vector *exponent_field(Vector *x); // The floor of log2 |x|, which may be infinite.
Vector *fraction_field(Vector *x); // From 1 up to 2; 1 for zero and infinity; NaN if x is negative.

// x less n times a constant, piece by piece.
Vector *subtract_multiple(Vector *x, Vector *n, const Terms *pieces);

// `result`, except that the few lanes of `mask` come from calling libm's double function `name`
// with x, and with y if that is not NULL.
Vector *patch_from_libm(Vector *result, Vector *mask, const char *name, Vector *x, Vector *y);

Vector *maths_rsqrt(Vector *x);

// division.c. The second is for a `y` that is the same in all lanes, and in all of a loop's steps.
Vector *maths_divide(Vector *x, Vector *y);
Vector *maths_divide_by_invariant(Vector *x, Vector *y);

// exponential.c
Vector *maths_exp(Vector *x);
Vector *maths_exp_of_sum(Vector *x, Vector *tail); // `tail` is of the order of x's last bit.
Vector *maths_exp2(Vector *x);
Vector *maths_expm1(Vector *x);
Vector *maths_sinh(Vector *x);
Vector *maths_cosh(Vector *x);
Vector *maths_tanh(Vector *x);
Vector *maths_erf(Vector *x);

// logarithm.c
Vector *maths_log(Vector *x);
Vector *maths_log2(Vector *x);
Vector *maths_log1p(Vector *x);
Vector *maths_pow(Vector *x, Vector *y);

// trigonometry.c
Vector *maths_sin(Vector *x);
Vector *maths_cos(Vector *x);
Vector *maths_tan(Vector *x);
Vector *maths_asin(Vector *x);
Vector *maths_acos(Vector *x);
Vector *maths_atan(Vector *x);
Vector *maths_atan2(Vector *y, Vector *x);

#endif

// The numbers behind the inline maths, for each float type.
#ifndef TD_CPU_COEFFICIENTS_H
#define TD_CPU_COEFFICIENTS_H

// A polynomial P, lowest power first, or the pieces of a constant, largest first.
typedef struct {
    int count;
    double at[24];
} Terms;

typedef struct {
    Terms exp;  // e^x = 1 + x + x^2 P(x), for |x| <= ln(2) / 2.
    Terms exp2; // 2^x = 1 + x P(x), for |x| <= 1/2.
    Terms tanh; // tanh x = x + x^3 P(x^2), for |x| <= ln(2) / 4.
    Terms sinh; // sinh x = x + x^3 P(x^2), for |x| <= 1.
    Terms erf;  // erf x = 1 - 2^(x P(x)), from 0 up to 4 in f32 and 6 in f64.
    Terms log;  // ln((1 + s) / (1 - s)) = 2s + s^3 P(s^2), for |s| <= 3 - sqrt(8).
    Terms pow;  // The same is 2s + 2s^3 / 3 + s^5 P(s^2), to more than the type's precision.
    Terms sin;  // sin x = x + x^3 P(x^2), for |x| <= pi / 4.
    Terms cos;  // cos x = 1 + x^2 P(x^2), likewise.
    Terms asin; // asin x = x + x^3 P(x^2), for |x| <= 1/2.
    Terms atan; // atan x = x + x^3 P(x^2), for |x| <= 1.

    Terms erf_pieces[4]; // erf (n + x) = P_n(x), from 0 up to 1, in f32 alone.

    Terms ln2; // The first piece times any exponent is exact.
    Terms two_thirds, half_pi;
    Terms half_pi_short; // All but the last piece times 2^12 (f32) or 2^23 (f64) are exact.
} Coefficients;

extern const Coefficients f32_coefficients, f64_coefficients;

#endif

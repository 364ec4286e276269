// The circular functions and their inverses. They work on magnitudes and put the sign back last,
// which keeps the sign of a zero.
#include "cpu/maths.h"

#include <math.h>

// |x| is so many quarter turns, and a rest with this sine and cosine. That fails where x is huge.
typedef struct {
    Vector *quarters, *sine, *cosine, *is_huge;
} Angle;

static Angle reduce_angle(Vector *x) {
    const Coefficients *k = coefficients(x);
    bool is_fused = has_fma(x->e);
    double limit = is_fused ? by_type(x, 0x1p17, 0x1p40) : by_type(x, 0x1p12, 0x1p23);
    Vector *a = v_abs(x);
    Whole n = nearest_whole(a, v_float(x, M_2_PI), 0);
    Vector *r = subtract_multiple(a, n.value, is_fused ? &k->half_pi : &k->half_pi_short);
    Vector *square = v_mul(r, r);
    return (Angle){.quarters = n.bits,
                   .sine = odd_series(r, &k->sin),
                   .cosine = v_fma(v_polynomial(square, &k->cos), square, v_float(x, 1)),
                   .is_huge = v_lt(v_float(x, limit), a)};
}

static Vector *bit_at_top(Vector *bits, int bit) {
    return v_shl_by(bits, 8 * dtype_bytes(bits->dtype) - 1 - bit);
}

static Vector *top_is_set(Vector *bits) {
    Vector *n = v_as(signed_dtype(dtype_bytes(bits->dtype)), bits);
    return v_lt(n, v_int(n, 0));
}

static Vector *sine_after(const Angle *angle, Vector *quarters) {
    Vector *sine = v_select(top_is_set(bit_at_top(quarters, 0)), angle->cosine, angle->sine);
    return flip_sign(sine, sign_bit(v_as(sine->dtype, bit_at_top(quarters, 1))));
}

// The phase of a long signal soon outgrows the reduction in `f32`, but not that in `f64`. A few
// lanes at a time keep the code short.
static Vector *mend_huge(Vector *result, const Angle *angle, const char *name,
                         Vector *(*function)(Vector *), Vector *x) {
    enum { PIECE = 4 };
    if (x->dtype == DT_F64) return patch_from_libm(result, angle->is_huge, name, x, NULL);
    Translation *e = x->e;
    int lanes = x->lanes < PIECE ? x->lanes : PIECE;
    Exception mended = v_exception_begin(result, angle->is_huge);
    Vector *all = v_spill(x);
    Loop loop = v_loop_begin(v_index(e, 0), v_index(e, x->lanes), v_index(e, lanes));
    Vector *place = v_offset(all, loop.index, dtype_bytes(DT_F32));
    Vector *wide = function(v_convert(v_load(place, NULL, DT_F32, lanes, 1), DT_F64));
    v_store(place, NULL, v_convert(wide, DT_F32), 1, false);
    v_loop_end(&loop);
    return v_exception_end(
        mended, v_select(angle->is_huge, v_load(all, NULL, DT_F32, x->lanes, 1), result));
}

Vector *maths_sin(Vector *x) {
    Angle angle = reduce_angle(x);
    Vector *sine = with_sign_of(sine_after(&angle, angle.quarters), x);
    return mend_huge(sine, &angle, "sin", maths_sin, x);
}

Vector *maths_cos(Vector *x) {
    Angle angle = reduce_angle(x);
    Vector *cosine = sine_after(&angle, v_add(angle.quarters, v_int(angle.quarters, 1)));
    return mend_huge(cosine, &angle, "cos", maths_cos, x);
}

Vector *maths_tan(Vector *x) {
    Angle angle = reduce_angle(x);
    Vector *odd_bit = bit_at_top(angle.quarters, 0), *is_odd = top_is_set(odd_bit);
    Vector *ratio = v_div(v_select(is_odd, angle.cosine, angle.sine),
                          v_select(is_odd, angle.sine, angle.cosine));
    Vector *tangent = with_sign_of(flip_sign(ratio, odd_bit), x);
    return mend_huge(tangent, &angle, "tan", maths_tan, x);
}

// So many quarter turns less `angle`.
static Vector *quarters_minus(int quarters, Vector *angle) {
    const double *half_pi = coefficients(angle)->half_pi.at;
    Vector *rest = v_sub(v_float(angle, quarters * half_pi[1]), angle);
    return v_add(v_float(angle, quarters * half_pi[0]), rest);
}

// asin |x| for |x| up to 1/2, and beyond that acos |x| = 2 asin sqrt((1 - |x|) / 2).
static Vector *smaller_arc(Vector *x, Vector **is_cosine) {
    Vector *a = v_abs(x), *half = v_float(x, 0.5);
    *is_cosine = v_lt(half, a);
    Vector *root = v_intrinsic("llvm.sqrt", v_fma(a, v_neg(half), half));
    Vector *arc = odd_series(v_select(*is_cosine, root, a), &coefficients(x)->asin);
    return v_select(*is_cosine, v_add(arc, arc), arc);
}

Vector *maths_asin(Vector *x) {
    Vector *is_cosine, *arc = smaller_arc(x, &is_cosine);
    return with_sign_of(v_select(is_cosine, quarters_minus(1, arc), arc), x);
}

Vector *maths_acos(Vector *x) {
    Vector *is_cosine, *arc = smaller_arc(x, &is_cosine);
    Vector *outer = v_select(v_lt(x, v_float(x, 0)), quarters_minus(2, arc), arc);
    return v_select(is_cosine, outer, quarters_minus(1, with_sign_of(arc, x)));
}

// The angle of a point in the first quadrant.
static Vector *first_quadrant(Vector *y, Vector *x) {
    Vector *is_steep = v_lt(x, y);
    Vector *slope = v_div(v_select(is_steep, x, y), v_select(is_steep, y, x));
    Vector *angle = odd_series(slope, &coefficients(x)->atan);
    return v_select(is_steep, quarters_minus(1, angle), angle);
}

Vector *maths_atan(Vector *x) { return with_sign_of(first_quadrant(v_abs(x), v_float(x, 1)), x); }

Vector *maths_atan2(Vector *y, Vector *x) {
    Vector *rise = v_abs(y), *run = v_abs(x), *zero = v_float(x, 0);
    // Two zeros or two infinities have no quotient.
    Vector *diagonal = v_select(v_eq(run, zero), zero, v_float(x, M_PI_4));
    Vector *angle = v_select(v_eq(rise, run), diagonal, first_quadrant(rise, run));
    return with_sign_of(v_select(top_is_set(v_bits(x)), quarters_minus(2, angle), angle), y);
}

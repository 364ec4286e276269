#include "tests/evaluator/jitter.h"

#include <float.h>
#include <math.h>

enum { MATHS_ULPS = 4, MOST_SUM_ULPS = 32, BOLD_SEEDS = 8, ALL_WIDE_SEED = 3 };

static uint64_t scrambled(uint64_t seed, uint64_t count) {
    uint64_t x = (seed << 40) + count;
    for (int round = 0; round < 3; round++) x = (x ^ x >> 31) * 0xd6e8feb86659fd93U;
    return x;
}

// From -1 to 1. Low seeds stay far from 0, to find the size of errors quickly. Half of the others
// stay near it, to find the values that are equal only by an accident of rounding.
static double draw(Jitter *jitter) {
    double x = ldexp((double)(int64_t)scrambled(jitter->seed, ++jitter->draws), -63);
    if (jitter->seed <= BOLD_SEEDS) return (x + copysign(1, x)) / 2;
    return jitter->seed % 2 ? x / MATHS_ULPS : x;
}

static double epsilon(DType t) {
    if (dtype_is_half(t)) return t == DT_F16 ? 0x1p-10 : 0x1p-7;
    return t == DT_F64 ? DBL_EPSILON : FLT_EPSILON;
}

static double rounded(DType t, double x) {
    return td_element_convert((Scalar){.f = x}, DT_F64, t).f;
}

static double moved(Jitter *jitter, DType t, double x, double ulps, double scale) {
    if (!isfinite(x)) return x;
    double least = t == DT_F64 ? DBL_MIN : FLT_MIN; // Below this an ulp no longer shrinks.
    return rounded(t, x + draw(jitter) * ulps * epsilon(t) * (scale ? fmax(scale, least) : 0));
}

// What overflows in one order may not in another, so NaN marks the result as undecided.
static double overflowed(Jitter *jitter, double x) { return draw(jitter) < 0 ? NAN : x; }

void summands_add(Summands *terms, double term) {
    terms->count++;
    if (term == 0 || !isfinite(term)) return;
    int exponent = 0;
    uint64_t digits = (uint64_t)ldexp(frexp(fabs(term), &exponent), DBL_MANT_DIG);
    double grain = ldexp((double)(digits & -digits), exponent - DBL_MANT_DIG);
    terms->grain = terms->grain ? fmin(terms->grain, grain) : grain;
    terms->magnitude += fabs(term);
}

void summands_join(Summands *terms, const Summands *inner) {
    if (!inner->grain) return;
    terms->grain = terms->grain ? fmin(terms->grain, inner->grain) : inner->grain;
    terms->magnitude += inner->magnitude;
}

double jitter_op(Jitter *jitter, Op op, DType t, const Scalar *operands, double result) {
    if (!jitter->seed) return result;
    double x = operands[0].f, y = op_info[op].arity > 1 ? operands[1].f : 0;
    bool is_exact = true;
    switch (op) {
    case OP_ADD: is_exact = result - x == y && result - y == x; break;
    case OP_SUB: is_exact = x - result == y && result + y == x; break;
    case OP_MUL:
        // Inside a multiply-add, a product does not overflow.
        if (isinf(result) && isfinite(x) && isfinite(y))
            return jitter->seed % 2 ? overflowed(jitter, result)
                                    : copysign(t == DT_F64 ? DBL_MAX : FLT_MAX, result);
        is_exact = fma(x, y, -result) == 0;
        break;
    case OP_DIV: is_exact = fma(result, y, -x) == 0; break;
    case OP_SQRT: is_exact = fma(result, result, -x) == 0; break;
    case OP_FMA: return moved(jitter, t, result, 1, fabs(x * y) + fabs(result));
    default:
        if (op == OP_POW || op >= OP_RSQRT)
            return moved(jitter, t, result, MATHS_ULPS, fabs(result));
    }
    return is_exact ? result : moved(jitter, t, result, 1, fabs(result));
}

// Rounding errors add up like a random walk, and blocking bounds its length.
static double walk_ulps(const Summands *terms) {
    return 1 + fmin(sqrt((double)terms->count), MOST_SUM_ULPS);
}

// A total stays at the first infinity that it reaches, which may have either sign. Two of the seeds
// that keep products finite try each sign for every total.
static double overflowed_sum(Jitter *jitter, double x) {
    if (jitter->seed == 2 || jitter->seed == 4) return jitter->seed == 2 ? INFINITY : -INFINITY;
    return overflowed(jitter, x);
}

double jitter_sum(Jitter *jitter, DType t, const Summands *terms, double result) {
    if (!jitter->seed) return result;
    if (isinf(rounded(t, terms->magnitude))) return overflowed_sum(jitter, result);
    if (terms->magnitude * epsilon(t) <= terms->grain) return result; // Exact in any order.
    return moved(jitter, t, result, walk_ulps(terms), terms->magnitude);
}

double jitter_product(Jitter *jitter, DType t, const Summands *factors, double result) {
    if (!jitter->seed || factors->count < 2) return result;
    return moved(jitter, t, result, (double)factors->count, fabs(result));
}

// A few evaluations cannot try every choice of what stays wide, so half of them move what they
// round. One keeps everything wide, as a fully fused kernel does.
double jitter_narrow(Jitter *jitter, DType t, int id, double wide) {
    double narrow = rounded(t, wide);
    if (!jitter->seed || narrow == wide) return narrow;
    if (jitter->seed == ALL_WIDE_SEED || scrambled(jitter->seed, ~(uint64_t)id) >> 63) return wide;
    return jitter->seed % 2 ? narrow : moved(jitter, t, narrow, 1, fabs(narrow));
}

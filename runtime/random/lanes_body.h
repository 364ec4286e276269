// The loops of lanes.h, written once for any vector width.
//
// A file defines LANES, the attribute TARGET, and LANES_NAME, includes this, and then defines the
// two operations that C's vectors lack. The logarithm, sine and cosine are the Cephes
// approximations that PyTorch uses, rounded at the same places: no step here may be fused, split or
// reordered.
#include "runtime/random/lanes.h"

#include <stddef.h>
#include <string.h>

typedef uint32_t Words __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef float Floats __attribute__((vector_size(4 * LANES)));

static inline TARGET Floats multiply_add(Floats a, Floats b, Floats c);
static inline TARGET Floats square_root(Floats x);

static inline TARGET Words load(const void *from) {
    Words v;
    memcpy(&v, from, sizeof v);
    return v;
}

static inline TARGET void store(void *to, Words v) { memcpy(to, &v, sizeof v); }

// Subtracting zero keeps the sign of a zero.
static inline TARGET Floats all(float x) { return x - (Floats){0}; }
static inline TARGET Floats as_floats(Ints n) { return __builtin_convertvector(n, Floats); }

static inline TARGET Floats pick(Ints mask, Floats yes, Floats no) {
    return (Floats)((mask & (Ints)yes) | (~mask & (Ints)no));
}

static inline TARGET void twist(uint32_t *words, const uint32_t *far) {
    Words y = (load(words) & 0x80000000U) | (load(words + 1) & 0x7fffffffU);
    store(words, load(far) ^ (y >> 1) ^ (-(y & 1) & 0x9908b0dfU));
}

// The first new words are repeated past the end, so that no vector has to wrap around.
static TARGET void refill(uint32_t *words) {
    enum { AHEAD = 397, BEHIND = TWISTER_WORDS - AHEAD };
    twist(words, words + AHEAD);
    store(words + TWISTER_WORDS, load(words));
    int i = LANES;
    for (; i < BEHIND; i += LANES) twist(words + i, words + i + AHEAD);
    for (; i < TWISTER_WORDS; i += LANES) twist(words + i, words + i - BEHIND);
}

static inline TARGET Words tempered(const uint32_t *words) {
    Words y = load(words);
    y ^= y >> 11;
    y ^= (y << 7) & 0x9d2c5680U;
    y ^= (y << 15) & 0xefc60000U;
    return y ^ (y >> 18);
}

static TARGET void temper(const uint32_t *words, int count, uint32_t *out) {
    for (int i = 0; i < count; i += LANES) store(out + i, tempered(words + i));
}

static TARGET void to_floats(const uint32_t *words, int count, float low, float span, float *out) {
    for (int i = 0; i < count; i += LANES) {
        Floats u = as_floats((Ints)(tempered(words + i) & 0xffffffU)) * 0x1p-24F;
        Floats x = multiply_add(u, all(span), all(low));
        if (count - i >= LANES)
            store(out + i, (Words)x);
        else
            for (int lane = 0; lane < count - i; lane++) out[i + lane] = x[lane];
    }
}

static TARGET void to_doubles(const uint32_t *words, int count, double low, double span,
                              double *out) {
    for (int i = 0; i < count; i++, words += 2) {
        int64_t bits = (int64_t)(words[0] & 0x1fffffU) << 32 | words[1];
        out[i] = __builtin_fma((double)bits * 0x1p-53, span, low);
    }
}

// The coefficients start from the highest power.
static inline TARGET Floats horner(Floats x, const float *coefficients, size_t count) {
    Floats y = all(coefficients[0]);
#pragma GCC unroll 8
    for (size_t i = 1; i < count; i++) y = multiply_add(y, x, all(coefficients[i]));
    return y;
}
#define HORNER(x, coefficients) horner(x, coefficients, sizeof(coefficients) / sizeof(float))

// For a positive normal number.
static inline TARGET Floats logarithm(Floats v) {
    static const float series[] = {7.0376836292e-2F,  -1.1514610310e-1F, 1.1676998740e-1F,
                                   -1.2420140846e-1F, 1.4249322787e-1F,  -1.6668057665e-1F,
                                   2.0000714765e-1F,  -2.4999993993e-1F, 3.3333331174e-1F};
    Floats m = (Floats)(((Ints)v & 0x7fffff) | 0x3f000000);
    Ints is_small = m < 0.70710678F;
    Floats e = as_floats(((Ints)v >> 23) - 126 + is_small);
    Floats x = (m - 1) + (Floats)(is_small & (Ints)m), z = x * x;
    Floats y = multiply_add(HORNER(x, series) * x, z, e * -2.12194440e-4F);
    y = multiply_add(z, all(-0.5F), y);
    return multiply_add(e, all(0.693359375F), x + y);
}

// For an angle that is not negative.
static inline TARGET void sine_and_cosine(Floats angle, Floats *sine, Floats *cosine) {
    static const float even[] = {2.443315711809948e-5F, -1.388731625493765e-3F,
                                 4.166664568298827e-2F};
    static const float odd[] = {-1.9515295891e-4F, 8.3321608736e-3F, -1.6666654611e-1F};
    Ints eighths = (__builtin_convertvector(angle * 1.27323954473516F, Ints) + 1) & ~1;
    Floats j = as_floats(eighths), x = multiply_add(j, all(-0.78515625F), angle);
    x = multiply_add(j, all(-2.4187564849853515625e-4F), x);
    x = multiply_add(j, all(-3.77489497744594108e-8F), x);
    Floats z = x * x;
    Floats c = multiply_add(HORNER(z, even) * z, z, z * -0.5F) + 1;
    Floats s = multiply_add(HORNER(z, odd) * z, x, x);
    Ints is_swapped = (eighths & 2) != 0;
    *sine = (Floats)((Words)pick(is_swapped, c, s) ^ ((Words)eighths & 4) << 29);
    *cosine = (Floats)((Words)pick(is_swapped, s, c) ^ ((Words)(eighths + 2) & 4) << 29);
}

// In two passes, since one would be a chain too long for the processor to overlap with the next.
static TARGET void to_normals(float *data, int64_t groups, float mean, float std) {
    enum { HALF = NORMAL_GROUP / 2 };
    const float *end = data + groups * NORMAL_GROUP;
    for (float *group = data; group < end; group += NORMAL_GROUP)
        for (float *at = group; at < group + HALF; at += LANES)
            store(at, (Words)square_root(logarithm(1 - (Floats)load(at)) * -2));
    for (float *group = data; group < end; group += NORMAL_GROUP)
        for (float *at = group; at < group + HALF; at += LANES) {
            Floats radius = (Floats)load(at), sine, cosine;
            sine_and_cosine((Floats)load(at + HALF) * 6.2831855F, &sine, &cosine);
            store(at, (Words)multiply_add(radius * cosine, all(std), all(mean)));
            store(at + HALF, (Words)multiply_add(radius * sine, all(std), all(mean)));
        }
}

const Lanes LANES_NAME = {refill, temper, to_floats, to_doubles, to_normals};

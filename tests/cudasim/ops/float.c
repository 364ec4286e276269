// Floating-point arithmetic. An .approx instruction gives the host's nearly exact result.
#include "machine/floats.h"
#include "ptx/decoder.h"

ALWAYS_INLINE double saturate(double x) { return x > 0 ? MIN(x, 1) : 0; }

// Unlike C's, these order the zeros.
#define LESSER(a, b) ((a) != (a) || (b) < (a) || ((a) == (b) && signbit(b)) ? (b) : (a))
#define GREATER(a, b) ((a) != (a) || (b) > (a) || ((a) == (b) && signbit(a)) ? (b) : (a))
#define OR_NAN(value) (i->flags & KEEPS_NAN && (a != a || b != b) ? NAN : (value))

// The f32 sources, flushed if the instruction says so.
ALWAYS_INLINE const u32 *f32_source(const Warp *w, const Instruction *i, int n, u32 flushed[32]) {
    const u32 *bits = lanes(w, i->op[n]);
    if (!(i->flags & FTZ) || n > i->count) return bits;
    FOR_LANES(l) flushed[l] = flush_f32(bits[l]);
    return flushed;
}

static void finish_f32(Warp *w, const Instruction *i, u32 mask) {
    const u32 *bits = lanes(w, i->op[0]);
    if (i->flags & FTZ) SET_LANES(u32, i->op[0], flush_f32(bits[l]));
    if (i->flags & SAT) SET_LANES(u32, i->op[0], f32_bits((float)saturate(as_f32(bits[l]))));
}

#define SINGLE(name, expression)                                                                   \
    static void name##_f32(Warp *w, const Instruction *i, u32 mask) {                              \
        u32 flushed[3][32];                                                                        \
        const u32 *x = f32_source(w, i, 1, flushed[0]), *y = f32_source(w, i, 2, flushed[1]),      \
                  *z = f32_source(w, i, 3, flushed[2]);                                            \
        SET_LANES(u32, i->op[0], ({                                                                \
                      float a = as_f32(x[l]), b UNUSED = as_f32(y[l]), c UNUSED = as_f32(z[l]);    \
                      f32_bits(expression);                                                        \
                  }));                                                                             \
        if (i->flags) finish_f32(w, i, mask);                                                      \
    }

#define DOUBLE(name, expression)                                                                   \
    static void name##_f64(Warp *w, const Instruction *i, u32 mask) {                              \
        const u64 *x = lanes(w, i->op[1]), *y = lanes(w, i->op[2]), *z = lanes(w, i->op[3]);       \
        SET_LANES(u64, i->op[0], ({                                                                \
                      double a = as_f64(x[l]), b UNUSED = as_f64(y[l]), c UNUSED = as_f64(z[l]);   \
                      f64_bits(expression);                                                        \
                  }));                                                                             \
    }

typedef struct {
    Handler *f32, *f64;
    double (*half)(const Instruction *i, double a, double b, double c);
    int sources;
} Operation;

#define OPERATION(name, count, in_f32, in_f64)                                                     \
    SINGLE(name, in_f32)                                                                           \
    DOUBLE(name, in_f64)                                                                           \
    static double name##_half(const Instruction *i UNUSED, double a, double b UNUSED,              \
                              double c UNUSED) {                                                   \
        return in_f64;                                                                             \
    }                                                                                              \
    static const Operation name = {name##_f32, name##_f64, name##_half, count};

OPERATION(sum, 2, a + b, a + b)
OPERATION(difference, 2, a - b, a - b)
OPERATION(product, 2, a *b, a *b)
OPERATION(fused, 3, fmaf(a, b, c), fma(a, b, c))
OPERATION(quotient, 2, a / b, a / b)
OPERATION(negation, 1, -a, -a)
OPERATION(magnitude, 1, fabsf(a), fabs(a))
OPERATION(minimum, 2, OR_NAN(LESSER(a, b)), OR_NAN(LESSER(a, b)))
OPERATION(maximum, 2, OR_NAN(GREATER(a, b)), OR_NAN(GREATER(a, b)))
OPERATION(reciprocal, 1, 1 / a, 1 / a)
OPERATION(root, 1, sqrtf(a), sqrt(a))
OPERATION(reciprocal_root, 1, (float)(1 / sqrt(a)), 1 / sqrt(a))
OPERATION(sine, 1, sinf(a), sin(a))
OPERATION(cosine, 1, cosf(a), cos(a))
OPERATION(logarithm, 1, log2f(a), log2(a))
OPERATION(exponential, 1, exp2f(a), exp2(a))
OPERATION(hyperbolic_tangent, 1, tanhf(a), tanh(a))

// div.approx multiplies by a reciprocal that is zero for the largest divisors.
SINGLE(rough_quotient, fabsf(b) > 0x1p126f ? a * copysignf(0, b) : a / b)

// rcp.approx.ftz.f64 and rsqrt.approx.ftz.f64 read and write only the upper word.
static double upper_word(double x) {
    if (x != x) return as_f64(0x7fffffff00000000);
    return fpclassify(x) == FP_SUBNORMAL ? copysign(0, x) : as_f64(f64_bits(x) >> 32 << 32);
}
DOUBLE(rough_reciprocal, upper_word(1 / upper_word(a)))
DOUBLE(rough_reciprocal_root, upper_word(1 / sqrt(upper_word(a))))

static u32 flush_half(const Instruction *i, u32 bits) {
    u32 exponent = element_of(i->type) == F16 ? 0x7c00 : 0x7f80;
    return i->flags & FTZ && !(bits & exponent) ? bits & 0x8000 : bits;
}

// A double holds these results so nearly that rounding it gives the correctly rounded half.
static u64 half_arithmetic(const Instruction *i, u64 a, u64 b, u64 c, u64 unused UNUSED) {
    const Operation *operation = float_opcodes[i->mode].data;
    Type type = element_of(i->type);
    u32 result = 0;
    for (u32 shift = 0; shift < size_of(i->type) * 8; shift += 16) {
        double value = operation->half(i, widen_half(flush_half(i, a >> shift), type),
                                       widen_half(flush_half(i, b >> shift), type),
                                       widen_half(flush_half(i, c >> shift), type));
        if (i->flags & SAT) value = saturate(value);
        if (i->flags & RELU && value <= 0) value = 0;
        result |= flush_half(i, float_bits(value, type, TO_NEAREST)) << shift;
    }
    return result;
}

static u64 copied_sign(const Instruction *i, u64 a, u64 b, u64 c UNUSED, u64 d UNUSED) {
    u64 sign = 1ull << (size_of(i->type) * 8 - 1);
    return (a & sign) | (b & ~sign);
}

enum { EXACT, ROUNDED, APPROXIMATE, EITHER }; // The opcodes' numbers.

static void take_precision(Decoder *d, Instruction *i, const Opcode *opcode) {
    const Operation *operation = opcode->data;
    if (opcode->number & APPROXIMATE && take(d, "approx")) {
        bool rough = i->type == F64 && i->flags & FTZ;
        if (operation == &quotient && i->type == F32) i->run = rough_quotient_f32;
        if (operation == &reciprocal && rough) i->run = rough_reciprocal_f64;
        if (operation == &reciprocal_root && rough) i->run = rough_reciprocal_root_f64;
    } else if (opcode->number == APPROXIMATE) {
        unsupported(d);
    } else if (opcode->number & ROUNDED && !(operation == &quotient && take(d, "full"))) {
        int rounding = take_one_of(d, is_half(i->type) ? "rn" : ROUNDINGS);
        if (rounding) i->rounding = rounding - 1;
    }
}

static void decode_arithmetic(Decoder *d, Instruction *i, const Opcode *opcode) {
    const Operation *operation = opcode->data;
    i->type = i->from = take_type(d);
    i->count = operation->sources;
    i->flags = (take(d, "ftz") ? FTZ : 0) | (i->type != F64 && take(d, "sat") ? SAT : 0);
    if ((operation == &minimum || operation == &maximum) && take(d, "NaN")) {
        need_target(d, 80);
        i->flags |= KEEPS_NAN;
    }
    if (is_half(i->type)) {
        bool came_late = opcode->number == ROUNDED ? operation != &fused : opcode->number != EXACT;
        if (element_of(i->type) == BF16) need_target(d, came_late ? 90 : 80);
        if (take(d, "relu")) i->flags |= RELU;
        i->run = run_scalar;
        i->scalar = half_arithmetic;
        i->mode = opcode - float_opcodes;
    } else if (i->type != TF32) {
        i->run = i->type == F32 ? operation->f32 : operation->f64;
    }
    take_precision(d, i, opcode);
    destination(d, i->type);
    sources(d, i->type, i->count);
    apply_rounding(i);
}

static void decode_copysign(Decoder *d, Instruction *i, const Opcode *opcode UNUSED) {
    i->type = i->from = take_type(d);
    i->run = run_scalar;
    i->scalar = copied_sign;
    destination(d, i->type);
    sources(d, i->type, i->count = 2);
}

static void run_classify(Warp *w, const Instruction *i, u32 mask) {
    u32 result = 0;
    FOR_MASK(l, mask) {
        u64 bits = get_lane(w, i->op[1], l);
        int class = i->type == F32 ? fpclassify(as_f32(bits)) : fpclassify(as_f64(bits));
        bool answers[] = {class != FP_INFINITE && class != FP_NAN,
                          class == FP_INFINITE,
                          class != FP_NAN,
                          class == FP_NAN,
                          class == FP_NORMAL || class == FP_ZERO,
                          class == FP_SUBNORMAL};
        result |= (u32)answers[i->mode] << l;
    }
    set_predicate(w, i->op[0], result, mask);
}

static void decode_classify(Decoder *d, Instruction *i, const Opcode *opcode UNUSED) {
    i->mode = need_one_of(d, "finite infinite number notanumber normal subnormal") - 1;
    i->type = need_one_of(d, "f32 f64") == 1 ? F32 : F64;
    i->run = run_classify;
    destination(d, PRED);
    source(d, i->type);
}

const Opcode float_opcodes[] = {
    {"fma", decode_arithmetic, &fused, .number = ROUNDED},
    {"mad", decode_arithmetic, &fused, .number = ROUNDED},
    {"add", decode_arithmetic, &sum, .number = ROUNDED},
    {"sub", decode_arithmetic, &difference, .number = ROUNDED},
    {"mul", decode_arithmetic, &product, .number = ROUNDED},
    {"div", decode_arithmetic, &quotient, .number = EITHER},
    {"rcp", decode_arithmetic, &reciprocal, .number = EITHER},
    {"sqrt", decode_arithmetic, &root, .number = EITHER},
    {"neg", decode_arithmetic, &negation, .number = EXACT},
    {"abs", decode_arithmetic, &magnitude, .number = EXACT},
    {"min", decode_arithmetic, &minimum, .number = EXACT},
    {"max", decode_arithmetic, &maximum, .number = EXACT},
    {"rsqrt", decode_arithmetic, &reciprocal_root, .number = APPROXIMATE},
    {"sin", decode_arithmetic, &sine, .number = APPROXIMATE},
    {"cos", decode_arithmetic, &cosine, .number = APPROXIMATE},
    {"lg2", decode_arithmetic, &logarithm, .number = APPROXIMATE},
    {"ex2", decode_arithmetic, &exponential, .number = APPROXIMATE},
    {"tanh", decode_arithmetic, &hyperbolic_tangent, .number = APPROXIMATE},
    {"copysign", decode_copysign, .number = 0},
    {"testp", decode_classify, .number = 0},
    {0},
};

#include "machine/floats.h"

#include <fenv.h>

double float_value(u64 bits, Type type) {
    if (type == F64) return as_f64(bits);
    if (type == F32 || type == TF32) return as_f32(type == F32 ? bits : bits & ~0x1fffu);
    return widen_half(bits, type);
}

static u32 narrow(double value, int exponent_bits, int fraction_bits, Rounding rounding) {
    u64 bits = f64_bits(value);
    bool negative = bits >> 63;
    u32 sign = (u32)negative << (exponent_bits + fraction_bits);
    u32 infinity = ((1u << exponent_bits) - 1) << fraction_bits;
    if (isnan(value)) return infinity | ((1u << fraction_bits) - 1);
    if (isinf(value)) return sign | infinity;
    if (value == 0) return sign;

    int exponent = (int)(bits >> 52 & 0x7ff) - 1023 + (1 << (exponent_bits - 1)) - 1;
    int dropped = MIN(52 - fraction_bits + MAX(1 - exponent, 0), 60);
    u64 significand = (bits & ((1ull << 52) - 1)) | 1ull << 52, half = 1ull << (dropped - 1);
    u64 kept = significand >> dropped, rest = significand & (2 * half - 1);
    bool outward = rounding == (negative ? DOWNWARD : UPWARD);
    if (rounding == TO_NEAREST)
        kept += rest + (kept & 1) > half;
    else if (rounding == TIES_AWAY)
        kept += rest >= half;
    else
        kept += outward && rest;
    // The leading bit of a normal number, or a carry, adds one to the exponent.
    u64 magnitude = ((u64)MAX(exponent - 1, 0) << fraction_bits) + kept;
    bool may_overflow = outward || rounding == TO_NEAREST || rounding == TIES_AWAY;
    return sign | MIN(magnitude, infinity - !may_overflow);
}

u64 float_bits(double value, Type type, Rounding rounding) {
    switch (type) {
    case F16: return narrow(value, 5, 10, rounding);
    case BF16: return narrow(value, 8, 7, rounding);
    case TF32: return narrow(value, 8, 10, rounding) << 13;
    case F32: return f32_bits((float)value);
    default: return f64_bits(value);
    }
}

static void run_rounded(Warp *w, const Instruction *i, u32 mask) {
    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    fesetround(modes[i->rounding]);
    i->inner(w, i, mask);
    fesetround(FE_TONEAREST);
}

void apply_rounding(Instruction *i) {
    if (i->rounding == TO_NEAREST) return;
    i->inner = i->run;
    i->run = run_rounded;
}

// Floating-point formats and rounding.
#pragma once

#include <math.h>

#include "machine/warp.h"

// In the order of ROUNDINGS.
typedef enum { TO_NEAREST, TO_ZERO, DOWNWARD, UPWARD, TIES_AWAY } Rounding;
#define ROUNDINGS "rn rz rm rp"

enum { FTZ = 1, SAT = 2, RELU = 4, SATFINITE = 8, KEEPS_NAN = 16 }; // Instruction flags.

typedef union {
    u32 bits;
    float value;
} Single;
typedef union {
    u64 bits;
    double value;
} Double;

ALWAYS_INLINE float as_f32(u32 bits) { return (Single){bits}.value; }
ALWAYS_INLINE double as_f64(u64 bits) { return (Double){bits}.value; }
ALWAYS_INLINE u64 f64_bits(double x) { return (Double){.value = x}.bits; }

// A GPU has one f32 NaN, whatever the sources were.
ALWAYS_INLINE u32 f32_bits(float x) { return x != x ? 0x7fffffff : (Single){.value = x}.bits; }

ALWAYS_INLINE u32 flush_f32(u32 bits) { return bits & 0x7f800000 ? bits : bits & 0x80000000; }

ALWAYS_INLINE float widen_half(u16 bits, Type type) {
    if (type != F16) return as_f32((u32)bits << 16);
    u32 sign = (u32)(bits & 0x8000) << 16, rest = bits & 0x7fff;
    if (rest >= 0x7c00) return as_f32(sign | 0x7f800000 | rest << 13);
    if (rest >= 0x400) return as_f32(sign | ((rest << 13) + (112u << 23)));
    return as_f32(sign | f32_bits((float)rest * 0x1p-24f));
}

static inline Type element_of(Type type) {
    return type == F16X2 ? F16 : type == BF16X2 ? BF16 : type;
}

// Any of F16, BF16, TF32, F32 and F64. F32 is rounded in the host's present mode.
double float_value(u64 bits, Type type);
u64 float_bits(double value, Type type, Rounding rounding);

// Makes the instruction run in its rounding mode, if that is not the default.
void apply_rounding(Instruction *i);

// Conversions between element types. LLVM would call a support library for most that involve a
// 16-bit float, and saturate one lane at a time, so those are spelled out here.
#include "cpu/translate.h"

#include <math.h>

static bool has_f16_conversion(const Translation *e) { return has_fma(e); } // They came together.

// Between f16 and f32, by the processor's instruction.
static Vector *convert_f16_natively(Vector *x, DType to) {
    Translation *e = x->e;
    x = v_regroup(x, part_count(e, DT_F32, x->lanes));
    int width = v_part_lanes(x);
    LLVMTypeRef half = LLVMHalfTypeInContext(e->context), type = llvm_type(e, to, width);
    if (width > 1) half = LLVMVectorType(half, width);
    Vector *result = v_new(e, to, x->lanes, x->count);
    LLVMOpcode into = to == DT_F32 ? LLVMBitCast : LLVMFPTrunc;
    LLVMOpcode out_of = to == DT_F32 ? LLVMFPExt : LLVMBitCast;
    for (int i = 0; i < x->count; i++) {
        LLVMValueRef halves = LLVMBuildCast(e->builder, into, x->parts[i], half, "");
        result->parts[i] = LLVMBuildCast(e->builder, out_of, halves, type, "");
    }
    return v_regroup(result, part_count(e, to, x->lanes));
}

enum { F16_REBIAS = (127 - 15) << 23, F16_DROPPED_BITS = 13, F32_INFINITY = 0x7f800000 };

static Vector *f16_to_f32(Vector *x) {
    if (has_f16_conversion(x->e)) return convert_f16_natively(x, DT_F32);
    Vector *bits = v_cast(LLVMZExt, x, DT_I32), *magnitude = v_and(bits, v_int(bits, 0x7fff));
    Vector *normal = v_add(v_shl_by(magnitude, F16_DROPPED_BITS), v_int(bits, F16_REBIAS));
    Vector *units = v_cast(LLVMSIToFP, magnitude, DT_F32);
    Vector *subnormal = v_as(DT_I32, v_mul(units, v_float(units, 0x1p-24)));
    Vector *wide = v_select(v_lt(magnitude, v_int(bits, 0x400)), subnormal, normal);
    Vector *special = v_or(normal, v_int(bits, F32_INFINITY));
    wide = v_select(v_lt(magnitude, v_int(bits, 0x7c00)), wide, special);
    return v_as(DT_F32, v_or(wide, v_shl_by(v_xor(bits, magnitude), 16)));
}

// Shifts right, rounding to nearest even.
static Vector *drop_bits(Vector *bits, int count) {
    Vector *odd = v_and(v_shr_by(bits, count), v_int(bits, 1));
    return v_shr_by(v_add(v_add(bits, odd), v_int(bits, (1 << (count - 1)) - 1)), count);
}

static Vector *f32_to_f16(Vector *x) {
    if (has_f16_conversion(x->e)) return convert_f16_natively(x, DT_F16);
    Vector *magnitude = v_at_most(v_abs(x), v_float(x, 0x1p16)), *bits = v_bits(magnitude);
    Vector *normal = drop_bits(v_sub(bits, v_int(bits, F16_REBIAS)), F16_DROPPED_BITS);
    // Next to 1/2, an f32 counts in units of the smallest f16.
    Vector *half = v_float(x, 0.5);
    Vector *subnormal = v_sub(v_bits(v_add(magnitude, half)), v_bits(half));
    Vector *narrow = v_select(v_lt(magnitude, v_float(x, 0x1p-14)), subnormal, normal);
    narrow = v_select(v_is_nan(x), v_int(bits, 0x7e00), narrow);
    Vector *sign = v_and(v_shr_by(v_bits(x), 16), v_int(bits, 0x8000));
    return v_cast(LLVMTrunc, v_or(narrow, sign), DT_F16);
}

static Vector *bf16_to_f32(Vector *x) {
    return v_as(DT_F32, v_shl_by(v_cast(LLVMZExt, x, DT_U32), 16));
}

static Vector *f32_to_bf16(Vector *x) {
    Vector *rounded = drop_bits(v_bits(x), 16);
    return v_cast(LLVMTrunc, v_select(v_is_nan(x), v_int(rounded, 0x7fc0), rounded), DT_BF16);
}

// Rounds towards zero and sets the last bit if anything was lost. Rounding that to a 16-bit float
// gives what rounding the f64 would.
static Vector *f64_to_odd_f32(Vector *x) {
    Vector *nearest = v_cast(LLVMFPTrunc, x, DT_F32), *back = v_cast(LLVMFPExt, nearest, DT_F64);
    Vector *went_up = v_convert(v_lt(v_abs(x), v_abs(back)), DT_U32);
    Vector *is_inexact = v_convert(v_ne(x, back), DT_U32);
    return v_as(DT_F32, v_or(v_sub(v_bits(nearest), went_up), is_inexact));
}

// The same for a 64-bit integer: the bits that an f64 may not hold are folded into the next one.
static Vector *fold_low_bits(Vector *n) {
    Vector *low = v_int(n, 0x7ff);
    Vector *folded = v_and(v_or(n, v_add(v_and(n, low), low)), v_not(low));
    Vector *magnitude = v_bits(v_abs(n));
    return v_select(v_lt(magnitude, v_int(magnitude, INT64_C(1) << 53)), n, folded);
}

static Vector *to_half(Vector *x, DType to) {
    // An integer that f32 must round is far beyond the range of f16.
    if (to == DT_BF16 && dtype_is_integer(x->dtype) && dtype_bytes(x->dtype) >= 4)
        x = v_convert(dtype_bytes(x->dtype) == 8 ? fold_low_bits(x) : x, DT_F64);
    x = x->dtype == DT_F64 ? f64_to_odd_f32(x) : v_convert(x, DT_F32);
    return to == DT_F16 ? f32_to_f16(x) : f32_to_bf16(x);
}

static Vector *saturate(Vector *x, DType to) {
    bool is_signed = dtype_is_signed(to);
    int bits = 8 * dtype_bytes(to) - is_signed;
    double limit = ldexp(1, bits);
    Vector *zero = v_float(x, 0);
    x = is_signed ? v_at_least(v_select(v_is_nan(x), zero, x), v_float(x, -limit))
                  : v_select(v_lt(zero, x), x, zero);
    if (dtype_bytes(to) < 4) {
        Vector *clamped = v_at_most(x, v_float(x, limit - 1));
        return v_cast(LLVMTrunc, v_cast(LLVMFPToSI, clamped, DT_I32), to);
    }
    Vector *n = v_cast(is_signed ? LLVMFPToSI : LLVMFPToUI, x, to);
    return v_select(v_lt(x, v_float(x, limit)), n, v_int(n, (int64_t)(UINT64_MAX >> (64 - bits))));
}

// Before AVX-512, x86 converts between floats and i64 a lane at a time. Most numbers fit in i32.
static bool goes_through_i32(const Vector *x, DType integer) {
    Isa isa = x->e->target->isa;
    return integer == DT_I64 && x->lanes >= 4 && isa != ISA_PORTABLE && isa != ISA_AVX512;
}

static Vector *float_to_integer(Vector *x, DType to) {
    // For a scalar, one rare branch is quicker than the three choices of saturating.
    if (!goes_through_i32(x, to == DT_U64 ? DT_I64 : to) && (x->lanes > 1 || to != DT_I64))
        return saturate(x, to);
    Vector *quick = v_cast(LLVMSExt, v_cast(LLVMFPToSI, x, DT_I32), to);
    Vector *fits = v_lt(v_abs(x), v_float(x, 0x1p31));
    if (to == DT_U64) fits = v_and(fits, v_lt(v_float(x, -1), x));
    Exception large = v_exception_begin(quick, v_not(fits));
    return v_exception_end(large, saturate(x, to));
}

static Vector *round_integer(Vector *x, DType to) {
    return v_cast(dtype_is_signed(x->dtype) ? LLVMSIToFP : LLVMUIToFP, x, to);
}

static Vector *integer_to_float(Vector *x, DType to) {
    if (!goes_through_i32(x, x->dtype)) return round_integer(x, to);
    Vector *high = v_shr_by(v_bits(v_add(x, v_int(x, INT64_C(1) << 31))), 32);
    Vector *quick = round_integer(v_cast(LLVMTrunc, x, DT_I32), to);
    Exception large = v_exception_begin(quick, v_ne(high, v_int(high, 0)));
    return v_exception_end(large, round_integer(x, to));
}

static Vector *integer_to_integer(Vector *x, DType to) {
    if (x->dtype == DT_BOOL) return v_cast(LLVMZExt, x, to);
    if (dtype_bytes(to) == dtype_bytes(x->dtype)) return v_as(to, x);
    if (dtype_bytes(to) < dtype_bytes(x->dtype)) return v_cast(LLVMTrunc, x, to);
    return v_cast(dtype_is_signed(x->dtype) ? LLVMSExt : LLVMZExt, x, to);
}

static Vector *convert(Vector *x, DType to) {
    DType from = x->dtype;
    if (from == to) return x;
    if (x->is_constant)
        return v_constant(x->e, to, x->lanes, td_element_convert(x->constant, from, to));
    if (x->as_i16 && dtype_bytes(to) == 2 && dtype_is_integer(to)) return v_as(to, x->as_i16);
    if (x->as_i32 && dtype_bytes(to) >= 4) return v_convert(x->as_i32, to);
    if (dtype_kind(to) == KIND_ADDRESS)
        return v_as(to, dtype_kind(from) == KIND_ADDRESS ? x : v_convert(x, DT_I64));
    if (dtype_kind(from) == KIND_ADDRESS) return v_convert(v_as(DT_I64, x), to);
    if (dtype_is_half(from)) return v_convert(from == DT_F16 ? f16_to_f32(x) : bf16_to_f32(x), to);
    if (to == DT_BOOL) return v_ne(x, v_int(x, 0));
    if (from == DT_BOOL && dtype_is_float(to)) {
        Vector *one = v_constant(x->e, to, x->lanes, (Scalar){.f = 1});
        return v_select(x, one, v_float(one, 0));
    }
    if (dtype_is_half(to)) return to_half(x, to);
    if (!dtype_is_float(to))
        return dtype_is_float(from) ? float_to_integer(x, to) : integer_to_integer(x, to);
    if (dtype_is_float(from)) return v_cast(to == DT_F64 ? LLVMFPExt : LLVMFPTrunc, x, to);
    return integer_to_float(x, to);
}

Vector *v_convert(Vector *x, DType to) {
    Vector *result = convert(x, to);
    if (x->dtype == DT_U8 && dtype_is_float(to)) result->holds_bytes = true;
    return result;
}

// The operations of ir/op.h. Those with an exact answer are here, and give op_evaluate's; the rest
// are passed on to the inline maths. Nothing traps, and nothing is left undefined.
#include "cpu/maths.h"

#include <math.h>

// `extreme` is one instruction, which passes on only its first operand's NaN. Setting every bit
// where the second is NaN takes two more, and neither waits for the first operand.
static Vector *pass_nan(Vector *(*extreme)(Vector *, Vector *), Vector *x, Vector *y) {
    if (!dtype_is_float(x->dtype) || (y->is_constant && !isnan(y->constant.f)))
        return extreme(x, y);
    // Of two zeros the first is the answer, so only other numbers can change places.
    if (x->is_constant && !isnan(x->constant.f) && x->constant.f != 0) return extreme(y, x);
    // With AVX-512, a mask can leave such lanes as they are.
    bool has_masks = x->e->target->isa == ISA_AVX512;
    Vector *nan = has_masks ? y : v_as(x->dtype, v_int(v_bits(x), -1)), *usual = extreme(x, y);
    // A scalar is likely part of a chain, which a rare branch does not lengthen.
    if (x->lanes == 1) return v_exception_end(v_exception_begin(usual, v_is_nan(y)), nan);
    return has_masks ? v_select(v_eq(y, y), usual, nan) : v_select(v_is_nan(y), nan, usual);
}

static Vector *shift(Op op, Vector *x, Vector *count) {
    int width = 8 * dtype_bytes(x->dtype);
    Vector *is_inside = v_eq(v_and(count, v_int(x, -width)), v_int(x, 0));
    if (op == OP_SHR && dtype_is_signed(x->dtype))
        return v_shr(x, v_select(is_inside, count, v_int(x, width - 1)));
    return v_select(is_inside, op == OP_SHL ? v_shl(x, count) : v_shr(x, count), v_int(x, 0));
}

// The first or the second i16 of each lane of one register, widened.
static Vector *one_of_pairs(const Vector *x, int which) {
    Translation *e = x->e;
    Vector *halves = v_new(e, DT_I16, 2 * x->lanes, 1);
    halves->parts[0] =
        LLVMBuildBitCast(e->builder, x->parts[0], llvm_type(e, DT_I16, halves->lanes), "");
    int picks[MOST_LANES];
    for (int i = 0; i < x->lanes; i++) picks[i] = 2 * i + which;
    return v_convert(v_shuffle(&halves, 1, picks, x->lanes), DT_I32);
}

// LLVM knows this form, and makes it one instruction a register on x86.
static Vector *dot_pairs(Vector *x, Vector *y) {
    Vector *sums = v_new(x->e, DT_I32, x->lanes, x->count);
    for (int i = 0; i < x->count; i++) {
        Vector *products[2];
        for (int which = 0; which < 2; which++)
            products[which] =
                v_mul(one_of_pairs(v_part(x, i), which), one_of_pairs(v_part(y, i), which));
        sums->parts[i] = v_add(products[0], products[1])->parts[0];
    }
    return sums;
}

static Vector *dot_bytes_apart(Vector *x, Vector *y, Vector *sums) {
    for (int at = 0; at < 32; at += 8) {
        Vector *plain = v_and(v_shr_by(x, at), v_int(x, UINT8_MAX));
        sums = v_add(sums, v_mul(plain, v_shr_by(v_shl_by(y, 24 - at), 24)));
    }
    return sums;
}

static Vector *upper_half(Vector *bits) { return v_and(bits, v_int(bits, 0xffff0000)); }

static Vector *pair_halves(Vector *x, Vector *y) {
    return v_as(DT_F32, v_or(v_shr_by(v_bits(x), 16), upper_half(v_bits(y))));
}

// In the instruction's order.
static Vector *dot_halves_apart(Vector *x, Vector *y, Vector *z) {
    x = v_bits(x);
    y = v_bits(y);
    z = v_fma(v_as(DT_F32, upper_half(x)), v_as(DT_F32, upper_half(y)), z);
    return v_fma(v_as(DT_F32, v_shl_by(x, 16)), v_as(DT_F32, v_shl_by(y, 16)), z);
}

static Vector *dot_halves(Vector *x, Vector *y, Vector *z) {
    static const char *const names[] = {"llvm.x86.avx512bf16.dpbf16ps.128",
                                        "llvm.x86.avx512bf16.dpbf16ps.256",
                                        "llvm.x86.avx512bf16.dpbf16ps.512"};
    Translation *e = x->e;
    int lanes = v_part_lanes(x);
    if (!e->target->has_half_dots || lanes < 4) return dot_halves_apart(x, y, z);
    LLVMTypeRef halves = LLVMVectorType(LLVMBFloatTypeInContext(e->context), 2 * (unsigned)lanes);
    Vector *sums = v_new(e, DT_F32, x->lanes, x->count);
    for (int i = 0; i < x->count; i++) {
        LLVMValueRef arguments[] = {z->parts[i],
                                    LLVMBuildBitCast(e->builder, x->parts[i], halves, ""),
                                    LLVMBuildBitCast(e->builder, y->parts[i], halves, "")};
        sums->parts[i] = llvm_intrinsic(e, names[lanes / 8], NULL, arguments, 3);
    }
    return sums;
}

static Vector *dot_bytes(Vector *x, Vector *y, Vector *z) {
    static const char *const names[] = {"llvm.x86.avx512.vpdpbusd.128",
                                        "llvm.x86.avx512.vpdpbusd.256",
                                        "llvm.x86.avx512.vpdpbusd.512"};
    Translation *e = x->e;
    if (!e->target->has_byte_dots || v_part_lanes(x) < 4) return dot_bytes_apart(x, y, z);
    Vector *sums = v_new(e, DT_I32, x->lanes, x->count);
    for (int i = 0; i < x->count; i++) {
        LLVMValueRef arguments[] = {z->parts[i], x->parts[i], y->parts[i]};
        sums->parts[i] = llvm_intrinsic(e, names[v_part_lanes(x) / 8], NULL, arguments, 3);
    }
    return sums;
}

// The processor's rounding instruction or, before SSE4, a correction to adding and taking away a
// number whose last bit is worth 1.
static Vector *round_to_whole(Op op, Vector *x) {
    if (x->e->target->isa != ISA_SSE2)
        return v_intrinsic(op == OP_FLOOR  ? "llvm.floor"
                           : op == OP_CEIL ? "llvm.ceil"
                                           : "llvm.roundeven",
                           x);
    Vector *a = v_abs(x), *shifter = v_float(x, ldexp(1, fraction_bits(x))), *one = v_float(x, 1);
    Vector *whole = with_sign_of(v_sub(v_add(a, shifter), shifter), x);
    if (op == OP_FLOOR) whole = v_select(v_lt(x, whole), v_sub(whole, one), whole);
    if (op == OP_CEIL) whole = v_select(v_lt(whole, x), v_add(whole, one), whole);
    return v_select(v_lt(a, shifter), with_sign_of(v_abs(whole), x), x);
}

Vector *v_floor(Vector *x) { return round_to_whole(OP_FLOOR, x); }

static bool is_positive_constant(const Vector *x) {
    return x->is_constant && (x->dtype == DT_U64 ? x->constant.i != 0 : x->constant.i > 0);
}

static bool is_power_of_two(const Vector *x) {
    return is_positive_constant(x) && __builtin_popcountll(x->constant.i) == 1;
}

// The upper half of a 128-bit product, from the four 32-bit products that vectors do have.
static Vector *high_product(Vector *x, uint64_t factor) {
    Vector *mask = v_int(x, UINT32_MAX), *low = v_and(x, mask), *high = v_shr_by(x, 32);
    Vector *by_low = v_int(x, (int64_t)(factor & UINT32_MAX)),
           *by_high = v_int(x, (int64_t)(factor >> 32));
    Vector *first = v_add(v_mul(high, by_low), v_shr_by(v_mul(low, by_low), 32));
    Vector *second = v_add(v_mul(low, by_high), v_and(first, mask));
    return v_add(v_add(v_mul(high, by_high), v_shr_by(first, 32)), v_shr_by(second, 32));
}

// Multiplies by the reciprocal, for x of so many bits. LLVM does that too, but takes a vector of
// u64 apart for it. Where 64 bits of the reciprocal would err, a 65th is added in.
static Vector *unsigned_quotient(Vector *x, Vector *y, int width) {
    if (x->dtype != DT_U64 || x->lanes < 4) return v_div(x, y);
    uint64_t divisor = (uint64_t)y->constant.i;
    int bits = 64 - __builtin_clzll(divisor);
    unsigned __int128 power = (unsigned __int128)1 << (63 + bits);
    if (width < 64 || divisor - (uint64_t)(power % divisor) <= UINT64_C(1) << (bits - 1))
        return v_shr_by(high_product(x, (uint64_t)(power / divisor) + 1), bits - 1);
    unsigned __int128 excess = ((unsigned __int128)1 << bits) - divisor;
    Vector *part = high_product(x, (uint64_t)((excess << 64) / divisor) + 1);
    return v_shr_by(v_add(part, v_shr_by(v_sub(x, part), 1)), bits - 1);
}

// Complementing a negative x before and after rounds it down.
static Vector *floordiv_by_constant(Vector *x, Vector *y) {
    int width = 8 * dtype_bytes(x->dtype);
    if (is_power_of_two(y)) return v_shr_by(x, __builtin_ctzll(y->constant.i));
    if (!dtype_is_signed(x->dtype)) return unsigned_quotient(x, y, width);
    Vector *sign = v_shr_by(x, width - 1), *bits = v_bits(v_xor(x, sign));
    return v_xor(v_as(x->dtype, unsigned_quotient(bits, v_int(bits, y->constant.i), width - 1)),
                 sign);
}

// Whether x is a vector of wide numbers, and y a constant that one narrow product can take.
static bool is_narrow_divisor(const Vector *x, const Vector *y) {
    return dtype_bytes(x->dtype) == 8 && x->lanes >= 4 && is_positive_constant(y) &&
           !is_power_of_two(y) && (uint64_t)y->constant.i <= UINT32_MAX;
}

// Most numbers need only 31 bits, and those take one product.
static Vector *wide_floordiv_by_constant(Vector *x, Vector *y) {
    uint64_t divisor = (uint64_t)y->constant.i;
    int shift = 31 + 64 - __builtin_clzll(divisor);
    Vector *bits = v_bits(x), *high = v_shr_by(bits, 31);
    Vector *reciprocal = v_int(bits, (int64_t)((UINT64_C(1) << shift) / divisor + 1));
    Vector *quick = v_shr_by(v_mul(v_and(bits, v_int(bits, UINT32_MAX)), reciprocal), shift);
    Exception large = v_exception_begin(v_as(x->dtype, quick), v_ne(high, v_int(high, 0)));
    return v_exception_end(large, floordiv_by_constant(x, y));
}

// There is no vector instruction for integer division, but a wide enough float gets it exactly.
static Vector *truncated_quotient(Vector *x, Vector *y) {
    int bytes = dtype_bytes(x->dtype);
    if (x->lanes == 1 || bytes == 8 || y->is_constant) return v_div(x, y);
    DType real = bytes == 4 ? DT_F64 : DT_F32;
    Vector *quotient = v_div(v_convert(x, real), v_convert(y, real));
    if (x->dtype == DT_U32) return v_cast(LLVMFPToUI, quotient, DT_U32);
    return v_convert(v_cast(LLVMFPToSI, quotient, DT_I32), x->dtype);
}

static Vector *integer_floordiv(Vector *x, Vector *y) {
    if (is_narrow_divisor(x, y)) return wide_floordiv_by_constant(x, y);
    if (is_positive_constant(y)) return floordiv_by_constant(x, y);
    Vector *zero = v_int(x, 0), *one = v_int(x, 1), *by_zero = v_eq(y, zero);
    if (!dtype_is_signed(x->dtype))
        return v_select(by_zero, zero, truncated_quotient(x, v_select(by_zero, one, y)));
    // Dividing by -1 can trap too. For both it and 0, the answer is the product.
    Vector *would_trap = v_or(by_zero, v_eq(y, v_int(x, -1)));
    Vector *quotient = truncated_quotient(x, v_select(would_trap, one, y));
    Vector *rest = v_sub(x, v_mul(quotient, y));
    Vector *went_up = v_and(v_ne(rest, zero), v_lt(v_xor(rest, y), zero));
    return v_select(would_trap, v_mul(x, y), v_sub(quotient, v_convert(went_up, x->dtype)));
}

static Vector *mod_by_division(Vector *x, Vector *y) {
    if (is_power_of_two(y)) return v_and(x, v_sub(y, v_int(y, 1)));
    Vector *zero = v_int(x, 0), *quotient = integer_floordiv(x, y);
    if (is_narrow_divisor(x, y)) {
        Vector *low_half = v_int(x, UINT32_MAX);
        return v_and(v_sub(x, v_mul(v_and(quotient, low_half), y)), low_half);
    }
    return v_select(v_eq(y, zero), zero, v_sub(x, v_mul(quotient, y)));
}

// A subscript that wraps around an open size is seldom more than one turn out, and then needs no
// division.
static Vector *integer_mod(Vector *x, Vector *y) {
    if (x->dtype != DT_I64 || y->is_constant) return mod_by_division(x, y);
    Vector *zero = v_int(x, 0);
    Vector *near = v_select(v_lt(x, zero), v_add(x, y), v_select(v_lt(x, y), x, v_sub(x, y)));
    Exception far = v_exception_begin(near, v_or(v_lt(near, zero), v_le(y, near)));
    return v_exception_end(far, mod_by_division(x, y));
}

static Vector *power_by_constant(Vector *x, uint64_t exponent) {
    if (exponent <= 1) return exponent ? x : v_int(x, 1);
    Vector *even = power_by_constant(v_mul(x, x), exponent / 2);
    return exponent % 2 ? v_mul(even, x) : even;
}

// Squares until no lane has exponent bits left.
static Vector *integer_pow(Vector *x, Vector *y) {
    if (is_positive_constant(y)) return power_by_constant(x, y->constant.i);
    Translation *e = x->e;
    Vector *zero = v_int(x, 0), *one = v_int(x, 1), *is_negative = v_lt(y, zero);
    Variable *power = v_variable_of(v_select(is_negative, zero, one)), *base = v_variable_of(x);
    Variable *exponent = v_variable_of(v_select(is_negative, zero, y));
    LLVMBasicBlockRef body = v_block_new(e), after = v_block_new(e);
    v_block_jump(e, body);
    v_block_enter(e, body);
    Vector *factor = v_variable_get(base), *bits = v_variable_get(exponent),
           *rest = v_shr_by(bits, 1);
    Vector *is_odd = v_ne(v_and(bits, one), zero);
    v_variable_set(power, v_mul(v_variable_get(power), v_select(is_odd, factor, one)));
    v_variable_set(base, v_mul(factor, factor));
    v_variable_set(exponent, rest);
    v_block_branch(v_any(v_ne(rest, zero)), body, after, false);
    v_block_enter(e, after);
    return v_variable_get(power);
}

// C's fmod. While the quotient is a whole number that the type holds, it is right or one too large,
// and a fused multiply-add gives the exact rest.
static Vector *truncated_rest(Vector *x, Vector *y) {
    if (!has_fma(x->e)) {
        Vector *all_lanes = v_constant(x->e, DT_BOOL, x->lanes, (Scalar){.i = true});
        return patch_from_libm(x, all_lanes, "fmod", x, y);
    }
    Vector *a = v_abs(x), *b = v_abs(y), *quotient = v_floor(v_div(a, b));
    Vector *rest = v_fma(v_neg(quotient), b, a);
    rest = with_sign_of(v_select(v_lt(rest, v_float(x, 0)), v_add(rest, b), rest), x);
    Vector *is_hard =
        v_or(v_le(v_float(x, ldexp(1, fraction_bits(x))), quotient), v_eq(b, v_float(x, INFINITY)));
    return patch_from_libm(rest, is_hard, "fmod", x, y);
}

static Vector *opposes(Vector *rest, Vector *y) {
    Vector *zero = v_float(y, 0);
    return v_and(v_ne(rest, zero), v_xor(v_lt(rest, zero), v_lt(y, zero)));
}

static Vector *zero_signed_as(Vector *x, Vector *sign) {
    Vector *zero = v_float(x, 0);
    return v_select(v_eq(x, zero), with_sign_of(zero, sign), x);
}

static Vector *float_mod(Vector *x, Vector *y) {
    Vector *rest = truncated_rest(x, y);
    return zero_signed_as(v_select(opposes(rest, y), v_add(rest, y), rest), y);
}

// In f64, where an f32 quotient is rounded only once.
static Vector *float_floordiv(Vector *x, Vector *y) {
    DType t = x->dtype;
    x = v_convert(x, DT_F64);
    y = v_convert(y, DT_F64);
    Vector *rest = truncated_rest(x, y), *ratio = v_div(x, y);
    Vector *quotient = round_to_whole(OP_ROUND, v_div(v_sub(x, rest), y));
    quotient = zero_signed_as(v_sub(quotient, v_convert(opposes(rest, y), DT_F64)), ratio);
    return v_convert(v_select(v_eq(y, v_float(y, 0)), ratio, quotient), t);
}

Vector *v_op(Op op, Vector *const *operands) {
    int arity = op_info[op].arity;
    Vector *x = operands[0], *y = operands[arity > 1], *z = operands[arity - 1];
    if (!op_accepts(op, z->dtype) && !((op == OP_EQ || op == OP_NE) && z->dtype == DT_PTR))
        translation_fail(x->e, "%s does not take %s", op_info[op].name, dtype_name(z->dtype));
    bool is_float = dtype_is_float(x->dtype);
    switch (op) {
    case OP_ADD: return v_add(x, y);
    case OP_SUB: return v_sub(x, y);
    case OP_MUL: return v_mul(x, y);
    case OP_DIV: return maths_divide(x, y);
    case OP_FLOORDIV: return is_float ? float_floordiv(x, y) : integer_floordiv(x, y);
    case OP_MOD: return is_float ? float_mod(x, y) : integer_mod(x, y);
    case OP_POW: return is_float ? maths_pow(x, y) : integer_pow(x, y);
    case OP_FMA: return v_fma(x, y, z);
    case OP_NEG: return v_neg(x);
    case OP_ABS: return v_abs(x);
    case OP_MIN: return x->dtype == DT_BOOL ? v_and(x, y) : pass_nan(v_at_most, x, y);
    case OP_MAX: return x->dtype == DT_BOOL ? v_or(x, y) : pass_nan(v_at_least, x, y);
    case OP_AND: return v_and(x, y);
    case OP_OR: return v_or(x, y);
    case OP_XOR: return v_xor(x, y);
    case OP_NOT: return v_not(x);
    case OP_SHL:
    case OP_SHR: return shift(op, x, y);
    case OP_DOT_PAIRS: return dot_pairs(x, y);
    case OP_DOT_BYTES: return dot_bytes(x, y, z);
    case OP_PAIR_HALVES: return pair_halves(x, y);
    case OP_DOT_HALVES: return dot_halves(x, y, z);
    case OP_EQ: return v_eq(x, y);
    case OP_NE: return v_ne(x, y);
    case OP_LT: return v_lt(x, y);
    case OP_LE: return v_le(x, y);
    case OP_SELECT: return v_select(x, y, z);
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND: return round_to_whole(op, x);
    case OP_SQRT: return v_intrinsic("llvm.sqrt", x);
    case OP_RSQRT: return maths_rsqrt(x);
    case OP_EXP: return maths_exp(x);
    case OP_EXP2: return maths_exp2(x);
    case OP_EXPM1: return maths_expm1(x);
    case OP_LOG: return maths_log(x);
    case OP_LOG2: return maths_log2(x);
    case OP_LOG1P: return maths_log1p(x);
    case OP_SIN: return maths_sin(x);
    case OP_COS: return maths_cos(x);
    case OP_TAN: return maths_tan(x);
    case OP_ASIN: return maths_asin(x);
    case OP_ACOS: return maths_acos(x);
    case OP_ATAN: return maths_atan(x);
    case OP_ATAN2: return maths_atan2(x, y);
    case OP_SINH: return maths_sinh(x);
    case OP_COSH: return maths_cosh(x);
    case OP_TANH: return maths_tanh(x);
    case OP_ERF: return maths_erf(x);
    }
    translation_fail(x->e, "unknown operation %d", op);
}

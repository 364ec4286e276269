// What the inline functions share, and the reciprocal square root.
#include "cpu/maths.h"

#include "base/text.h"

#include <math.h>

Vector *v_polynomial(Vector *x, const Terms *terms) {
    Vector *sum = v_float(x, terms->at[terms->count - 1]);
    for (int i = terms->count - 2; i >= 0; i--) sum = v_fma(sum, x, v_float(x, terms->at[i]));
    return sum;
}

// A shuffle within each half of a register is as quick as a multiplication.
static Vector *coefficient_of(Vector *piece, const Terms pieces[4], int power) {
    Translation *e = piece->e;
    int width = v_part_lanes(piece);
    LLVMValueRef entries[8];
    for (int i = 0; i < width; i++)
        entries[i] = LLVMConstReal(llvm_type(e, DT_F32, 1), pieces[i % 4].at[power]);
    const char *name = width == 8 ? "llvm.x86.avx.vpermilvar.ps.256" : "llvm.x86.avx.vpermilvar.ps";
    Vector *picked = v_new(e, DT_F32, piece->lanes, piece->count);
    for (int i = 0; i < piece->count; i++) {
        LLVMValueRef arguments[] = {LLVMConstVector(entries, width), piece->parts[i]};
        picked->parts[i] = llvm_intrinsic(e, name, NULL, arguments, 2);
    }
    return picked;
}

// One or two lanes as four, and back.
static Vector *in_four_lanes(Vector *x) {
    static const int repeated[2][4] = {{0, 0, 0, 0}, {0, 1, 0, 1}};
    return v_shuffle(&x, 1, repeated[x->lanes - 1], 4);
}

static Vector *first_lanes(Vector *x, int lanes) {
    return v_shuffle(&x, 1, (const int[]){0, 1}, lanes);
}

// Of a NaN it is some number, where LLVM would otherwise be free to drop all that uses it.
static Vector *whole_part(Vector *x) {
    Vector *n = v_cast(LLVMFPToSI, x, DT_I32);
    for (int i = 0; i < n->count; i++)
        n->parts[i] = LLVMBuildFreeze(x->e->builder, n->parts[i], "");
    return n;
}

Vector *piecewise_polynomial(Vector *x, const Terms pieces[4]) {
    if (x->lanes < 4) return first_lanes(piecewise_polynomial(in_four_lanes(x), pieces), x->lanes);
    Vector *piece = whole_part(x), *rest = v_sub(x, v_floor(x));
    Vector *sum = coefficient_of(piece, pieces, pieces->count - 1);
    for (int i = pieces->count - 2; i >= 0; i--)
        sum = v_fma(sum, rest, coefficient_of(piece, pieces, i));
    return sum;
}

Vector *odd_series(Vector *x, const Terms *terms) {
    Vector *square = v_mul(x, x);
    return v_fma(v_mul(x, square), v_polynomial(square, terms), x);
}

Vector *sign_bit(Vector *x) { return v_and(v_bits(x), v_bits(v_float(x, -0.0))); }

Vector *flip_sign(Vector *x, Vector *sign) { return v_as(x->dtype, v_xor(v_bits(x), sign)); }

Vector *with_sign_of(Vector *magnitude, Vector *x) { return flip_sign(magnitude, sign_bit(x)); }

// Less the lower bound's bits, all those are large unsigned numbers, and the largest speaks for
// all.
Vector *some_outside(Vector *x, double low, double high) {
    Vector *lowest = v_bits(v_float(x, low)), *above = v_sub(v_bits(x), lowest);
    if (x->dtype == DT_F32 && x->e->target->isa != ISA_SSE2) {
        Vector *largest = v_part(above, 0);
        for (int i = 1; i < above->count; i++) largest = v_at_least(largest, v_part(above, i));
        above = largest;
    }
    Vector *like = v_as(x->dtype, above);
    return v_lt(v_sub(v_bits(v_float(like, high)), v_bits(v_float(like, low))), above);
}

// Adding a number whose last bit is worth 1 does the rounding.
Whole nearest_whole(Vector *x, Vector *y, int bias) {
    Vector *shifter = v_float(x, ldexp(1.5, fraction_bits(x)) + bias);
    Vector *shifted = y ? v_fma(x, y, shifter) : v_add(x, shifter);
    return (Whole){v_sub(shifted, shifter), v_bits(shifted)};
}

Vector *power_of_two(const Vector *like, Vector *biased_exponent) {
    return v_as(like->dtype, v_shl_by(biased_exponent, fraction_bits(like)));
}

bool has_field_instructions(const Vector *x) {
    return x->e->target->has_float_fields && v_part_lanes(x) * dtype_bytes(x->dtype) == 64;
}

// The instruction's second operand is `y`, or else `option` unless that is negative.
static Vector *field_instruction(const char *name, Vector *x, Vector *y, int option) {
    enum { USUAL_ROUNDING = 4 };
    Translation *e = x->e;
    bool is_f32 = x->dtype == DT_F32;
    name = string_format(e->c, "llvm.x86.avx512.mask.%s.%s.512", name, is_f32 ? "ps" : "pd");
    Vector *result = v_new(e, x->dtype, x->lanes, x->count);
    for (int i = 0; i < x->count; i++) {
        LLVMValueRef arguments[5] = {x->parts[i]};
        int count = 1;
        if (y || option >= 0) arguments[count++] = y ? y->parts[i] : llvm_int(e, DT_I32, option);
        arguments[count++] = x->parts[i];
        arguments[count++] = llvm_int(e, is_f32 ? DT_I16 : DT_I8, -1);
        arguments[count++] = llvm_int(e, DT_I32, USUAL_ROUNDING);
        result->parts[i] = llvm_intrinsic(e, name, NULL, arguments, count);
    }
    return result;
}

Vector *times_power_of_two(Vector *x, Vector *n) { return field_instruction("scalef", x, n, -1); }
Vector *exponent_field(Vector *x) { return field_instruction("getexp", x, NULL, -1); }

Vector *fraction_field(Vector *x) {
    enum { POSITIVE_OR_NAN = 3 << 2 };
    return field_instruction("getmant", x, NULL, POSITIVE_OR_NAN);
}

Vector *subtract_multiple(Vector *x, Vector *n, const Terms *pieces) {
    for (int i = 0; i < pieces->count; i++) x = v_fma(n, v_float(x, -pieces->at[i]), x);
    return x;
}

Vector *patch_from_libm(Vector *result, Vector *mask, const char *name, Vector *x, Vector *y) {
    Translation *e = x->e;
    DType t = x->dtype;
    Exception patched = v_exception_begin(result, mask);
    Vector *results = v_spill(result), *masks = v_spill(mask);
    Vector *operands[] = {v_spill(x), y ? v_spill(y) : NULL};

    Loop loop = v_lane_loop_begin(x);
    LLVMBasicBlockRef next_lane = v_rarely_begin(v_element(masks, DT_BOOL, loop.index));
    LLVMValueRef arguments[2];
    int count = y ? 2 : 1;
    for (int i = 0; i < count; i++)
        arguments[i] = v_convert(v_element(operands[i], t, loop.index), DT_F64)->parts[0];
    Vector *exact = v_scalar(e, DT_F64, translate_external_call(e, name, DT_F64, arguments, count));
    Vector *place = v_offset(results, loop.index, dtype_bytes(t));
    v_store(place, NULL, v_convert(exact, t), 1, false);
    v_rarely_end(e, next_lane);
    v_loop_end(&loop);

    return v_exception_end(patched, v_load(results, NULL, t, x->lanes, 1));
}

// The processor's estimate, good to 11 bits or more. Every width uses the same table, so a scalar
// gets what a lane would.
static Vector *estimate_rsqrt(Vector *x) {
    Translation *e = x->e;
    if (x->lanes < 4) return first_lanes(estimate_rsqrt(in_four_lanes(x)), x->lanes);
    static const char *const avx512[] = {"llvm.x86.avx512.rsqrt14.ps.128",
                                         "llvm.x86.avx512.rsqrt14.ps.256",
                                         "llvm.x86.avx512.rsqrt14.ps.512"};
    static const char *const avx[] = {"llvm.x86.sse.rsqrt.ps", "llvm.x86.avx.rsqrt.ps.256"};
    bool is_avx512 = e->target->isa == ISA_AVX512;
    int width = is_avx512 || x->lanes < 8 ? v_part_lanes(x) : 8;
    Vector *parts = v_regroup(x, x->lanes / width);
    Vector *estimate = v_new(e, DT_F32, x->lanes, parts->count);
    for (int i = 0; i < parts->count; i++) {
        LLVMValueRef all_lanes = llvm_int(e, width == 16 ? DT_I16 : DT_I8, -1);
        LLVMValueRef arguments[] = {parts->parts[i], parts->parts[i], all_lanes};
        const char *name = (is_avx512 ? avx512 : avx)[width / 8];
        estimate->parts[i] = llvm_intrinsic(e, name, NULL, arguments, is_avx512 ? 3 : 1);
    }
    return v_regroup(estimate, x->count);
}

static Vector *divide_by_root(Vector *x) {
    return v_div(v_float(x, 1), v_intrinsic("llvm.sqrt", x));
}

// AVX-512's estimate has 14 bits, so one step of Newton's is enough. It is right for zero, infinity
// and what has no root, where the step is NaN.
static Vector *refine_fine_estimate(Vector *x, Vector *y) {
    Vector *bits = v_bits(y); // Halving the exponent leaves the multipliers free.
    Vector *half = v_as(DT_F32, v_sub(bits, v_int(bits, 1 << fraction_bits(y))));
    Vector *step = v_fma(v_neg(v_mul(x, y)), half, v_float(x, 0.5));
    return v_select(v_eq(step, step), v_fma(y, step, y), y);
}

// Where the estimate is y and r = 1 - x y^2, the answer is y (1 + r/2 + 3r^2/8 + ...). For zero,
// infinity, NaN, negative and subnormal numbers r is not finite, and those lanes divide.
Vector *maths_rsqrt(Vector *x) {
    const CpuTarget *target = x->e->target;
    if (x->dtype != DT_F32 || target->isa < ISA_AVX2 || target->divides_quickly)
        return divide_by_root(x);
    Vector *y = estimate_rsqrt(x);
    if (target->isa == ISA_AVX512) return refine_fine_estimate(x, y);
    Vector *r = v_fma(v_neg(v_mul(x, y)), y, v_float(x, 1));
    Vector *refined = v_fma(v_mul(y, r), v_fma(r, v_float(x, 0.375), v_float(x, 0.5)), y);
    Vector *failed = v_not(v_lt(v_abs(r), v_float(x, 1)));
    Exception divided = v_exception_begin(refined, failed);
    return v_exception_end(divided, v_select(failed, divide_by_root(x), refined));
}

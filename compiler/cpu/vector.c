// Types, constants and the operations that are one instruction a part.
#include "cpu/vector.h"

#include <string.h>

#include "base/text.h"

void translation_fail(Translation *e, const char *format, ...) {
    Text text = {0};
    va_list values;
    va_start(values, format);
    text_vprintf(e->c, &text, format, values);
    va_end(values);
    e->error = text_string(&text);
    compiler_unwind(e->c);
}

// A mask with no better guide is laid out for the commonest elements.
int part_count(const Translation *e, DType t, int lanes) {
    int bytes = lanes * (t == DT_BOOL ? 4 : dtype_bytes(t));
    int register_bytes = e->target->machine.vector_bytes;
    return bytes > register_bytes ? bytes / register_bytes : 1;
}

static LLVMTypeRef element_type(const Translation *e, DType t) {
    if (t == DT_BOOL) return LLVMInt1TypeInContext(e->context);
    if (t == DT_F32) return LLVMFloatTypeInContext(e->context);
    if (t == DT_F64) return LLVMDoubleTypeInContext(e->context);
    if (dtype_kind(t) == KIND_ADDRESS) return LLVMPointerTypeInContext(e->context, 0);
    return LLVMIntTypeInContext(e->context, 8 * dtype_bytes(t));
}

LLVMTypeRef llvm_type(const Translation *e, DType t, int lanes) {
    return lanes == 1 ? element_type(e, t) : LLVMVectorType(element_type(e, t), lanes);
}

LLVMValueRef llvm_int(const Translation *e, DType t, int64_t n) {
    int width = t == DT_BOOL ? 1 : 8 * dtype_bytes(t);
    return LLVMConstInt(element_type(e, t), (uint64_t)n & UINT64_MAX >> (64 - width), false);
}

Vector *v_new(Translation *e, DType t, int lanes, int count) {
    Vector *x = compiler_alloc(e->c, sizeof(Vector) + count * sizeof(LLVMValueRef));
    *x = (Vector){.e = e, .dtype = t, .lanes = lanes, .count = count};
    return x;
}

static Vector *new_like(const Vector *x, DType t) { return v_new(x->e, t, x->lanes, x->count); }

Vector *v_scalar(Translation *e, DType t, LLVMValueRef scalar) {
    Vector *x = v_new(e, t, 1, 1);
    x->parts[0] = scalar;
    return x;
}

static LLVMValueRef element_constant(const Translation *e, DType t, Scalar constant) {
    if (dtype_is_half(t)) {
        uint16_t bits;
        td_element_store(t, &bits, 0, constant);
        return llvm_int(e, t, bits);
    }
    if (dtype_is_float(t)) return LLVMConstReal(element_type(e, t), constant.f);
    if (dtype_kind(t) != KIND_ADDRESS) return llvm_int(e, t, constant.i);
    return LLVMConstIntToPtr(llvm_int(e, DT_I64, constant.i), element_type(e, t));
}

Vector *v_constant(Translation *e, DType t, int lanes, Scalar constant) {
    Vector *x = v_new(e, t, lanes, part_count(e, t, lanes));
    x->is_constant = true;
    x->constant = td_element_convert(constant, t, t);
    LLVMValueRef elements[MOST_LANES], element = element_constant(e, t, x->constant);
    int width = v_part_lanes(x);
    for (int i = 0; i < width; i++) elements[i] = element;
    LLVMValueRef part = width == 1 ? element : LLVMConstVector(elements, width);
    for (int i = 0; i < x->count; i++) x->parts[i] = part;
    return x;
}

Vector *v_float(const Vector *like, double x) {
    return v_constant(like->e, like->dtype, like->lanes, (Scalar){.f = x});
}

Vector *v_int(const Vector *like, int64_t n) {
    return v_constant(like->e, like->dtype, like->lanes, (Scalar){.i = n});
}

Vector *v_index(Translation *e, int64_t n) { return v_constant(e, DT_I64, 1, (Scalar){.i = n}); }

Vector *v_ramp(Translation *e, DType t, int lanes, int64_t step) {
    Vector *x = v_new(e, t, lanes, part_count(e, t, lanes));
    LLVMValueRef elements[MOST_LANES];
    for (int i = 0; i < lanes; i++) elements[i] = llvm_int(e, t, (int64_t)((uint64_t)step * i));
    int width = v_part_lanes(x);
    for (int i = 0, lane = 0; i < x->count; i++, lane += width)
        x->parts[i] = width == 1 ? elements[lane] : LLVMConstVector(&elements[lane], width);
    return x;
}

// LLVM's builder checks nothing, and may crash on operands that differ.
static void check_alike(const Vector *x, const Vector *y) {
    if (x->dtype != y->dtype || x->lanes != y->lanes)
        translation_fail(x->e, "operands differ: %sx%d and %sx%d", dtype_name(x->dtype), x->lanes,
                         dtype_name(y->dtype), y->lanes);
}

// Gives both the same parts, which only masks may lack.
static void align(Vector **x, Vector **y) {
    check_alike(*x, *y);
    if ((*x)->is_constant)
        *x = v_regroup(*x, (*y)->count);
    else
        *y = v_regroup(*y, (*x)->count);
}

static Vector *binary(LLVMOpcode opcode, Vector *x, Vector *y) {
    align(&x, &y);
    Vector *result = new_like(x, x->dtype);
    for (int i = 0; i < x->count; i++)
        result->parts[i] = LLVMBuildBinOp(x->e->builder, opcode, x->parts[i], y->parts[i], "");
    return result;
}

static bool is_float(const Vector *x) { return dtype_is_float(x->dtype); }
static bool is_signed(const Vector *x) { return dtype_is_signed(x->dtype); }

Vector *v_add(Vector *x, Vector *y) { return binary(is_float(x) ? LLVMFAdd : LLVMAdd, x, y); }
Vector *v_sub(Vector *x, Vector *y) { return binary(is_float(x) ? LLVMFSub : LLVMSub, x, y); }
Vector *v_mul(Vector *x, Vector *y) { return binary(is_float(x) ? LLVMFMul : LLVMMul, x, y); }

bool masks_are_integers(const Translation *e, int lanes) {
    return lanes > 1 && e->target->isa != ISA_AVX512;
}

DType mask_integers(const Translation *e, int part_lanes) {
    int bytes = e->target->machine.vector_bytes / part_lanes;
    return masks_are_integers(e, part_lanes) && bytes >= 1 && bytes <= 8 ? signed_dtype(bytes)
                                                                         : DT_BOOL;
}

Vector *v_mask_of(Vector *bits) {
    Vector *mask = v_lt(bits, v_int(bits, 0));
    mask->mask_bits = bits;
    return mask;
}

// A mask that crosses from one block to another would be packed into narrow lanes and unpacked
// again, unless it is a comparison, which LLVM repeats where it is used. So masks are combined as
// integers, and then compared.
static Vector *logical(LLVMOpcode opcode, Vector *x, Vector *y) {
    align(&x, &y);
    DType t = x->dtype == DT_BOOL ? mask_integers(x->e, v_part_lanes(x)) : DT_BOOL;
    if (t == DT_BOOL) return binary(opcode, x, y);
    return v_mask_of(binary(opcode, v_cast(LLVMSExt, x, t), v_cast(LLVMSExt, y, t)));
}

Vector *v_and(Vector *x, Vector *y) { return logical(LLVMAnd, x, y); }
Vector *v_or(Vector *x, Vector *y) { return logical(LLVMOr, x, y); }
Vector *v_xor(Vector *x, Vector *y) { return logical(LLVMXor, x, y); }

// LLVM's few passes would keep both a comparison of floats and its negation.
Vector *v_not(Vector *x) {
    Vector *result = v_xor(x, v_int(x, -1));
    for (int i = 0; i < x->count; i++) {
        LLVMValueRef test = LLVMIsAFCmpInst(x->parts[i]);
        if (!test) continue;
        result->mask_bits = NULL;
        LLVMRealPredicate opposite = LLVMRealPredicateTrue - LLVMGetFCmpPredicate(test);
        result->parts[i] = LLVMBuildFCmp(x->e->builder, opposite, LLVMGetOperand(test, 0),
                                         LLVMGetOperand(test, 1), "");
    }
    return result;
}

Vector *v_shl(Vector *x, Vector *count) { return binary(LLVMShl, x, count); }
Vector *v_shr(Vector *x, Vector *count) {
    return binary(is_signed(x) ? LLVMAShr : LLVMLShr, x, count);
}
Vector *v_shl_by(Vector *x, int count) { return v_shl(x, v_int(x, count)); }
Vector *v_shr_by(Vector *x, int count) { return v_shr(x, v_int(x, count)); }

Vector *v_div(Vector *x, Vector *y) {
    return binary(is_float(x) ? LLVMFDiv : is_signed(x) ? LLVMSDiv : LLVMUDiv, x, y);
}

Vector *v_neg(Vector *x) {
    if (!is_float(x)) return v_sub(v_int(x, 0), x);
    Vector *result = new_like(x, x->dtype);
    for (int i = 0; i < x->count; i++)
        result->parts[i] = LLVMBuildFNeg(x->e->builder, x->parts[i], "");
    return result;
}

Vector *v_abs(Vector *x) {
    if (is_float(x)) return v_intrinsic("llvm.fabs", x);
    return is_signed(x) ? v_select(v_lt(x, v_int(x, 0)), v_neg(x), x) : x;
}

LLVMValueRef llvm_intrinsic(Translation *e, const char *name, LLVMTypeRef *types,
                            LLVMValueRef *arguments, int count) {
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    if (!id) translation_fail(e, "LLVM has no %s", name);
    size_t type_count = 0;
    while (types && types[type_count]) type_count++;
    LLVMValueRef callee = LLVMGetIntrinsicDeclaration(e->module, id, types, type_count);
    // Releases of LLVM differ in what they call the lanes of a packed operand.
    LLVMValueRef cast[count + 1];
    for (int i = 0; i < count; i++)
        cast[i] = LLVMBuildBitCast(e->builder, arguments[i],
                                   LLVMTypeOf(LLVMGetParam(callee, (unsigned)i)), "");
    return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(callee), callee, cast, count, "");
}

Vector *v_intrinsic(const char *name, Vector *x) {
    Vector *result = new_like(x, x->dtype);
    LLVMTypeRef types[] = {LLVMTypeOf(x->parts[0]), NULL};
    for (int i = 0; i < x->count; i++)
        result->parts[i] = llvm_intrinsic(x->e, name, types, &x->parts[i], 1);
    return result;
}

Vector *v_fma(Vector *x, Vector *y, Vector *z) {
    if (!has_fma(x->e)) return v_add(v_mul(x, y), z);
    check_alike(x, y);
    check_alike(x, z);
    Vector *result = new_like(x, x->dtype);
    LLVMTypeRef types[] = {LLVMTypeOf(x->parts[0]), NULL};
    for (int i = 0; i < x->count; i++) {
        LLVMValueRef arguments[] = {x->parts[i], y->parts[i], z->parts[i]};
        result->parts[i] = llvm_intrinsic(x->e, "llvm.fma", types, arguments, 3);
    }
    return result;
}

static Vector *compare(LLVMRealPredicate on_floats, LLVMIntPredicate on_integers, Vector *x,
                       Vector *y) {
    align(&x, &y);
    LLVMBuilderRef builder = x->e->builder;
    Vector *mask = new_like(x, DT_BOOL);
    for (int i = 0; i < x->count; i++)
        mask->parts[i] = is_float(x)
                             ? LLVMBuildFCmp(builder, on_floats, x->parts[i], y->parts[i], "")
                             : LLVMBuildICmp(builder, on_integers, x->parts[i], y->parts[i], "");
    return mask;
}

Vector *v_eq(Vector *x, Vector *y) { return compare(LLVMRealOEQ, LLVMIntEQ, x, y); }
Vector *v_ne(Vector *x, Vector *y) { return compare(LLVMRealUNE, LLVMIntNE, x, y); }
Vector *v_is_nan(Vector *x) { return compare(LLVMRealUNO, LLVMIntNE, x, x); }

Vector *v_lt(Vector *x, Vector *y) {
    return compare(LLVMRealOLT, is_signed(x) ? LLVMIntSLT : LLVMIntULT, x, y);
}

Vector *v_le(Vector *x, Vector *y) {
    return compare(LLVMRealOLE, is_signed(x) ? LLVMIntSLE : LLVMIntULE, x, y);
}

Vector *v_select(Vector *mask, Vector *x, Vector *y) {
    if (mask->dtype != DT_BOOL || mask->lanes != x->lanes)
        translation_fail(x->e, "a select of %d lanes has the condition %sx%d", x->lanes,
                         dtype_name(mask->dtype), mask->lanes);
    align(&x, &y);
    mask = v_regroup(mask, x->count);
    Vector *result = new_like(x, x->dtype);
    for (int i = 0; i < x->count; i++)
        result->parts[i] =
            LLVMBuildSelect(x->e->builder, mask->parts[i], x->parts[i], y->parts[i], "");
    return result;
}

Vector *v_at_most(Vector *x, Vector *limit) { return v_select(v_lt(limit, x), limit, x); }
Vector *v_at_least(Vector *x, Vector *limit) { return v_select(v_lt(x, limit), limit, x); }

Vector *v_cast(LLVMOpcode opcode, Vector *x, DType to) {
    Translation *e = x->e;
    Vector *bits = x->mask_bits;
    if (bits && opcode == LLVMSExt && bits->dtype == to) return bits;
    Vector *result = v_new(e, to, x->lanes, part_count(e, to, x->lanes));
    x = v_regroup(x, result->count);
    LLVMTypeRef type = llvm_type(e, to, v_part_lanes(result));
    for (int i = 0; i < result->count; i++)
        result->parts[i] = LLVMBuildCast(e->builder, opcode, x->parts[i], type, "");
    return result;
}

Vector *v_as(DType t, Vector *x) {
    if (t == x->dtype) return x;
    bool was_address = dtype_kind(x->dtype) == KIND_ADDRESS;
    if (was_address == (dtype_kind(t) == KIND_ADDRESS)) return v_cast(LLVMBitCast, x, t);
    return v_cast(was_address ? LLVMPtrToInt : LLVMIntToPtr, x, t);
}

Vector *v_bits(Vector *x) { return v_as(unsigned_dtype(dtype_bytes(x->dtype)), x); }

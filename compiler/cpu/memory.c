// Loads and stores: dense, strided and indexed, with and without masks.
//
// What the processor cannot do under a mask becomes a small loop over the lanes. LLVM would expand
// it to a branch a lane, which is slow to compile.
#include "cpu/translate.h"

#include <llvm/Config/llvm-config.h>
#include <string.h>

static DType stored_dtype(DType t) { return t == DT_BOOL ? DT_U8 : t; }

static LLVMValueRef element_address(Vector *address, DType t, LLVMValueRef index) {
    Translation *e = address->e;
    LLVMTypeRef element = llvm_type(e, stored_dtype(t), 1);
    return LLVMBuildGEP2(e->builder, element, address->parts[0], &index, 1, "");
}

Vector *v_offset(Vector *address, Vector *count, int64_t bytes) {
    Vector *distance = v_convert(count, DT_I64);
    if (distance->is_constant && distance->constant.i == 0) return address;
    bool is_scale = bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8;
    if (!is_scale) distance = v_mul(distance, v_int(distance, bytes));
    DType unit = unsigned_dtype(is_scale ? (int)bytes : 1);
    Vector *moved =
        v_scalar(address->e, address->dtype, element_address(address, unit, distance->parts[0]));
    moved->is_steady = address->is_steady;
    return moved;
}

Vector *v_steady(Vector *address) {
    Vector *steady = v_scalar(address->e, DT_PTR, address->parts[0]);
    steady->is_steady = true;
    return steady;
}

static void annotate(Translation *e, LLVMValueRef access, const char *kind, LLVMMetadataRef item) {
    LLVMMetadataRef node = LLVMMDNodeInContext2(e->context, &item, item != NULL);
    LLVMSetMetadata(access, LLVMGetMDKindIDInContext(e->context, kind, strlen(kind)),
                    LLVMMetadataAsValue(e->context, node));
}

static Vector *advance(Vector *address, DType t, int64_t elements) {
    return v_offset(address, v_index(address->e, elements), dtype_bytes(t));
}

static LLVMValueRef part_address(Vector *address, const Vector *x, int part) {
    return advance(address, x->dtype, (int64_t)part * v_part_lanes(x))->parts[0];
}

static Vector *load_dense(Vector *address, DType t, int lanes) {
    Translation *e = address->e;
    Vector *x = v_new(e, t, lanes, part_count(e, t, lanes));
    LLVMTypeRef type = llvm_type(e, t, v_part_lanes(x));
    for (int i = 0; i < x->count; i++) {
        x->parts[i] = LLVMBuildLoad2(e->builder, type, part_address(address, x, i), "");
        LLVMSetAlignment(x->parts[i], 1); // A mapped file may hold its tensors at any address.
        if (address->is_steady) annotate(e, x->parts[i], "invariant.load", NULL);
    }
    return x;
}

static void store_dense(Vector *address, Vector *x, bool is_streaming) {
    Translation *e = x->e;
    for (int i = 0; i < x->count; i++) {
        LLVMValueRef store = LLVMBuildStore(e->builder, x->parts[i], part_address(address, x, i));
        LLVMSetAlignment(store, dtype_bytes(x->dtype) * (is_streaming ? v_part_lanes(x) : 1));
        if (is_streaming)
            annotate(e, store, "nontemporal", LLVMValueAsMetadata(llvm_int(e, DT_I32, 1)));
    }
}

Vector *v_spill(Vector *x) {
    x = v_convert(x, stored_dtype(x->dtype));
    int64_t bytes = (int64_t)x->lanes * dtype_bytes(x->dtype);
    Vector *address = v_scalar(x->e, DT_PTR, stack_bytes(x->e, bytes, 16));
    store_dense(address, x, false);
    return address;
}

Vector *v_element(Vector *address, DType t, Vector *index) {
    return v_load(v_offset(address, index, dtype_bytes(t)), NULL, t, 1, 1);
}

// The lanes of one access: at `indices` if it has them, and else `stride` elements apart.
typedef struct {
    Vector *address, *mask, *indices;
    int64_t stride;
    DType dtype;
    int lanes;
} Access;

static bool is_dense(const Access *a) { return !a->indices && a->stride == 1; }
static bool is_reversed(const Access *a) { return !a->indices && a->stride == -1; }

static Vector *lane_address(const Access *a, int lane) {
    if (!a->indices) return advance(a->address, a->dtype, (int64_t)((uint64_t)a->stride * lane));
    return v_offset(a->address, v_lane(a->indices, lane), dtype_bytes(a->dtype));
}

static Vector *reverse(Vector *x) {
    int picks[MOST_LANES];
    for (int i = 0; i < x->lanes; i++) picks[i] = x->lanes - 1 - i;
    return v_shuffle(&x, 1, picks, x->lanes);
}

// The same elements as a reversed access, from the lowest address up.
static Access forwards(const Access *a) {
    Access dense = *a;
    dense.address = lane_address(a, a->lanes - 1);
    dense.mask = a->mask ? reverse(a->mask) : NULL;
    dense.stride = 1;
    return dense;
}

// Copies the unmasked lanes between memory and `buffer`, in order. A masked-off lane is copied
// from its place in the buffer to itself, which needs no branch.
static void copy_lanes(const Access *a, Vector *buffer, bool is_store) {
    int bytes = dtype_bytes(a->dtype);
    Vector *mask = v_spill(a->mask), *indices = a->indices ? v_spill(a->indices) : NULL;
    Loop loop = v_lane_loop_begin(a->mask);
    Vector *index = indices ? v_element(indices, a->indices->dtype, loop.index)
                            : v_mul(loop.index, v_int(loop.index, a->stride));
    Vector *inside = v_offset(buffer, loop.index, bytes);
    Vector *outside =
        v_select(v_element(mask, DT_BOOL, loop.index), v_offset(a->address, index, bytes), inside);
    Vector *element = load_dense(is_store ? inside : outside, a->dtype, 1);
    store_dense(is_store ? outside : inside, element, false);
    v_loop_end(&loop);
}

Vector *v_unguessed_select(Vector *condition, Vector *x, Vector *y) {
    Vector *chosen = v_select(condition, x, y);
    if (LLVMIsASelectInst(chosen->parts[0]))
        annotate(x->e, chosen->parts[0], "unpredictable", NULL);
    return chosen;
}

// A masked scalar goes to the stack in place of a place that it must not touch.
static Vector *scalar_address(const Access *a, bool is_store) {
    Vector *address = lane_address(a, 0);
    if (!a->mask) return address;
    Vector *spare = v_scalar(address->e, DT_PTR, stack_bytes(address->e, sizeof(Scalar), 16));
    if (!is_store) store_dense(spare, v_constant(address->e, a->dtype, 1, (Scalar){0}), false);
    return v_unguessed_select(a->mask, address, spare);
}

static bool has_masked_instruction(const Access *a, bool is_store) {
    Isa isa = a->address->e->target->isa;
    bool is_wide = dtype_bytes(a->dtype) >= 4;
    if (is_dense(a)) return isa == ISA_AVX512 || (isa == ISA_AVX2 && is_wide);
    return is_wide && a->lanes >= 4 && (isa == ISA_AVX512 || (isa == ISA_AVX2 && !is_store));
}

static Vector *indices_of(const Access *a) {
    if (a->indices) return a->indices;
    bool is_narrow = a->stride > INT32_MIN / MOST_LANES && a->stride < INT32_MAX / MOST_LANES;
    return v_ramp(a->address->e, is_narrow ? DT_I32 : DT_I64, a->lanes, a->stride);
}

// One of LLVM's masked loads, stores, gathers or scatters. A load's `x` fills masked-off lanes.
static LLVMValueRef masked_intrinsic(Translation *e, const char *name, bool is_store,
                                     LLVMValueRef address, LLVMValueRef mask, LLVMValueRef x) {
    LLVMTypeRef types[] = {LLVMTypeOf(x), LLVMTypeOf(address), NULL};
    LLVMValueRef arguments[4];
    int count = 0;
    if (is_store) arguments[count++] = x;
    arguments[count++] = address;
#if LLVM_VERSION_MAJOR < 22
    arguments[count++] = llvm_int(e, DT_I32, 1); // The alignment.
#endif
    arguments[count++] = mask;
    if (!is_store) arguments[count++] = x;
    return llvm_intrinsic(e, name, types, arguments, count);
}

static Vector *access_masked(const Access *a, Vector *x, bool is_store) {
    static const char *const names[2][2] = {{"llvm.masked.gather", "llvm.masked.scatter"},
                                            {"llvm.masked.load", "llvm.masked.store"}};
    Vector *mask = v_regroup(a->mask, x->count);
    Vector *indices = is_dense(a) ? NULL : v_regroup(indices_of(a), x->count);
    Vector *result = v_new(x->e, x->dtype, x->lanes, x->count);
    for (int i = 0; i < x->count; i++) {
        LLVMValueRef address = indices ? element_address(a->address, a->dtype, indices->parts[i])
                                       : part_address(a->address, x, i);
        result->parts[i] = masked_intrinsic(x->e, names[is_dense(a)][is_store], is_store, address,
                                            mask->parts[i], x->parts[i]);
    }
    return result;
}

static bool is_shuffled(const Access *a) {
    int width = a->lanes / part_count(a->address->e, a->dtype, a->lanes);
    return !a->indices && a->stride >= -width / 2 && a->stride <= width / 2;
}

enum { MOST_SINGLE_LANES = 16 }; // More of them take too long to compile.

// As that of a short row of fixed length is.
static bool has_known_mask(const Access *a) {
    for (int i = 0; a->mask && i < a->mask->count; i++)
        if (!LLVMIsConstant(a->mask->parts[i])) return false;
    return a->mask && a->lanes <= MOST_SINGLE_LANES;
}

// Where there is no mask, or a known one.
static bool takes_lane(const Access *a, int lane) {
    return !a->mask || !LLVMIsNull(v_lane(a->mask, lane)->parts[0]);
}

// Each goes in at once, which keeps fewer scalars alive. For bytes LLVM still spills indices.
static Vector *load_singly(const Access *a) {
    Translation *e = a->address->e;
    Vector *x = v_blank(e, a->dtype, a->lanes), *zero = v_constant(e, a->dtype, 1, (Scalar){0});
    for (int i = 0; i < a->lanes; i++)
        v_set_lane(x, i, takes_lane(a, i) ? load_dense(lane_address(a, i), a->dtype, 1) : zero);
    return x;
}

static void store_singly(const Access *a, const Vector *x) {
    for (int i = 0; i < a->lanes; i++)
        if (takes_lane(a, i)) store_dense(lane_address(a, i), v_lane(x, i), false);
}

// Scalar loads are about as fast as a gather instruction at its best, and several times faster
// where that is microcoded or has been slowed against side channels.
static Vector *load_unmasked(const Access *a) {
    if (is_dense(a)) return load_dense(a->address, a->dtype, a->lanes);
    if (!a->indices && !a->stride) return v_splat(load_dense(a->address, a->dtype, 1), a->lanes);
    if (is_shuffled(a)) {
        Vector *lowest = lane_address(a, a->stride < 0 ? a->lanes - 1 : 0);
        return v_load_spread(&(Spread){lowest, a->dtype, a->lanes, (int)a->stride, 0, 0});
    }
    return load_singly(a);
}

// The dense access that spans a short stride, masked to that stride's own elements. It has no lanes
// if there is none, or if the processor cannot mask it.
static Access spanning(const Access *a, bool is_store) {
    enum { LONGEST_STRIDE = 4 };
    Translation *e = a->address->e;
    Access dense = *a;
    dense.stride = 1;
    dense.lanes = a->lanes * (a->stride > 2 ? LONGEST_STRIDE : 2);
    bool is_quick = is_store ? e->target->isa == ISA_AVX512 : has_masked_instruction(&dense, false);
    if (a->indices || a->stride < 2 || a->stride > LONGEST_STRIDE || dense.lanes > MOST_LANES ||
        !is_quick)
        return (Access){0};
    Vector *masks[] = {a->mask ? a->mask : v_constant(e, DT_BOOL, a->lanes, (Scalar){.i = 1}),
                       v_constant(e, DT_BOOL, a->lanes, (Scalar){0})};
    int picks[MOST_LANES], stride = (int)a->stride;
    for (int i = 0; i < dense.lanes; i++)
        picks[i] = i % stride || i / stride >= a->lanes ? a->lanes : i / stride;
    dense.mask = v_shuffle(masks, 2, picks, dense.lanes);
    return dense;
}

static Vector *load_by_lanes(const Access *a, Vector *zeros) {
    Vector *buffer = v_spill(zeros);
    copy_lanes(a, buffer, false);
    return load_dense(buffer, a->dtype, a->lanes);
}

// The idle lanes read what a busy one does, or else all of them read from the stack.
static Vector *gather_beside_busy_lane(const Access *a, Vector *zeros) {
    Vector *first = v_first(a->mask), *is_idle = v_eq(first, v_int(first, a->lanes));
    Vector *busy =
        v_element(v_spill(a->indices), a->indices->dtype, v_and(first, v_int(first, a->lanes - 1)));
    Access all = *a;
    all.mask = NULL;
    all.address = v_select(is_idle, v_spill(v_lane(zeros, 0)), a->address);
    all.indices =
        v_select(a->mask, a->indices, v_splat(v_select(is_idle, v_int(busy, 0), busy), a->lanes));
    return v_select(a->mask, load_singly(&all), zeros);
}

// Memory is mapped by the page, so a vector that lies in one with a wanted lane can be loaded
// whole.
static Vector *load_within_page(const Access *a, Vector *zeros) {
    enum { PAGE = 4096 };
    Translation *e = a->address->e;
    Vector *place = v_as(DT_I64, a->address);
    Vector *fits = v_le(v_and(place, v_int(place, PAGE - 1)),
                        v_int(place, PAGE - (int64_t)a->lanes * dtype_bytes(a->dtype)));
    Vector *is_safe = v_and(fits, v_any(a->mask));
    Vector *spare =
        v_scalar(e, DT_PTR, stack_bytes(e, (int64_t)a->lanes * dtype_bytes(a->dtype), 16));
    Vector *whole = load_dense(v_select(is_safe, a->address, spare), a->dtype, a->lanes);
    // Or else LLVM might draw conclusions from its lying partly outside a tensor on the stack.
    for (int i = 0; i < whole->count; i++) LLVMSetVolatile(whole->parts[i], true);
    Exception straddles = v_exception_begin(v_select(a->mask, whole, zeros), v_not(fits));
    return v_exception_end(straddles, load_by_lanes(a, zeros));
}

static Vector *load(const Access *a) {
    if (a->lanes == 1) return load_dense(scalar_address(a, false), a->dtype, 1);
    if (!a->mask) return load_unmasked(a);
    if (is_reversed(a)) {
        Access dense = forwards(a);
        return reverse(load(&dense));
    }
    Access span = spanning(a, false);
    bool has_wide_load =
        is_dense(a) ? has_masked_instruction(a, false) : span.lanes && a->stride == 2;
    if (has_known_mask(a) && !has_wide_load) return load_singly(a);
    if (span.lanes) {
        int picks[MOST_LANES];
        for (int i = 0; i < a->lanes; i++) picks[i] = i * (int)a->stride;
        return v_shuffle((Vector *[]){load(&span)}, 1, picks, a->lanes);
    }
    Vector *zeros = v_constant(a->address->e, a->dtype, a->lanes, (Scalar){0});
    if (has_masked_instruction(a, false)) return access_masked(a, zeros, false);
    if (a->indices && a->lanes <= MOST_SINGLE_LANES) return gather_beside_busy_lane(a, zeros);
    // AArch64 may tag its memory more finely than by the page.
    bool has_pages = a->address->e->target->isa != ISA_PORTABLE;
    return is_dense(a) && has_pages ? load_within_page(a, zeros) : load_by_lanes(a, zeros);
}

static void store(const Access *a, Vector *x, bool is_streaming) {
    Access span = a->lanes > 2 ? spanning(a, true) : (Access){0};
    if (a->lanes == 1) {
        store_dense(scalar_address(a, true), x, false);
    } else if (span.lanes) {
        int picks[MOST_LANES];
        for (int i = 0; i < span.lanes; i++) picks[i] = i / (int)a->stride % a->lanes;
        store(&span, v_shuffle(&x, 1, picks, span.lanes), false);
    } else if (is_reversed(a)) {
        Access dense = forwards(a);
        store(&dense, reverse(x), false);
    } else if (a->mask && has_masked_instruction(a, true)) {
        access_masked(a, x, true);
    } else if (a->mask && !has_known_mask(a)) {
        copy_lanes(a, v_spill(x), true);
    } else if (is_dense(a) && !a->mask) {
        store_dense(a->address, x, is_streaming);
    } else {
        store_singly(a, x);
    }
}

static Access new_access(Vector *address, Vector *mask, DType t, int lanes, int64_t stride,
                         Vector *indices) {
    if (dtype_kind(address->dtype) != KIND_ADDRESS || address->lanes != 1)
        translation_fail(address->e, "an address is %sx%d", dtype_name(address->dtype),
                         address->lanes);
    if ((mask && (mask->dtype != DT_BOOL || mask->lanes != lanes)) ||
        (indices && indices->lanes != lanes))
        translation_fail(address->e, "the mask or indices do not suit an access of %d lanes",
                         lanes);
    if (mask && mask->is_constant && mask->constant.i) mask = NULL;
    return (Access){v_as(DT_PTR, address), mask, indices, stride, stored_dtype(t), lanes};
}

Vector *v_load(Vector *address, Vector *mask, DType t, int lanes, int64_t stride) {
    Access a = new_access(address, mask, t, lanes, stride, NULL);
    return v_convert(load(&a), t);
}

// The members of a group share their loads, since all start at the same address.
Vector *v_load_member(Vector *groups, DType t, int lanes, int size, int member) {
    Access a = new_access(groups, NULL, t, lanes, size, NULL);
    if (!is_shuffled(&a)) return v_load(advance(groups, t, member), NULL, t, lanes, size);
    Spread spread = {groups, a.dtype, lanes, size, member, size - 1 - member};
    return v_convert(v_load_spread(&spread), t);
}

Vector *v_gather(Vector *address, Vector *mask, DType t, Vector *indices) {
    Access a = new_access(address, mask, t, indices->lanes, 0, indices);
    return v_convert(load(&a), t);
}

void v_store(Vector *address, Vector *mask, Vector *x, int64_t stride, bool is_streaming) {
    Access a = new_access(address, mask, x->dtype, x->lanes, stride, NULL);
    store(&a, v_convert(x, a.dtype), is_streaming);
}

void v_scatter(Vector *address, Vector *mask, Vector *indices, Vector *x) {
    Access a = new_access(address, mask, x->dtype, x->lanes, 0, indices);
    store(&a, v_convert(x, a.dtype), false);
}

void v_prefetch(Vector *address, int64_t level) {
    Translation *e = address->e;
    enum { FOR_READING = 0, OF_DATA = 1 };
    int locality = level <= 1 ? 3 : level == 2 ? 2 : 1;
    LLVMValueRef arguments[] = {address->parts[0], llvm_int(e, DT_I32, FOR_READING),
                                llvm_int(e, DT_I32, locality), llvm_int(e, DT_I32, OF_DATA)};
    llvm_intrinsic(e, "llvm.prefetch", (LLVMTypeRef[]){llvm_type(e, DT_PTR, 1), NULL}, arguments,
                   COUNT_OF(arguments));
}

void translate_store_fence(Translation *e) {
    if (e->target->isa == ISA_PORTABLE)
        LLVMBuildFence(e->builder, LLVMAtomicOrderingRelease, false, "");
    else
        llvm_intrinsic(e, "llvm.x86.sse.sfence", NULL, NULL, 0);
}

// Moving values between lanes and between parts.
#include "cpu/vector.h"

// A negative pick leaves its lane undefined. `y` may be NULL.
static LLVMValueRef shuffle(Translation *e, LLVMValueRef x, LLVMValueRef y, const int *picks,
                            int lanes) {
    LLVMValueRef mask[MOST_LANES];
    for (int i = 0; i < lanes; i++)
        mask[i] =
            picks[i] < 0 ? LLVMGetPoison(llvm_type(e, DT_I32, 1)) : llvm_int(e, DT_I32, picks[i]);
    if (!y) y = LLVMGetPoison(LLVMTypeOf(x));
    return LLVMBuildShuffleVector(e->builder, x, y, LLVMConstVector(mask, lanes), "");
}

static LLVMValueRef run_of_lanes(Translation *e, LLVMValueRef x, LLVMValueRef y, int first,
                                 int lanes) {
    int picks[MOST_LANES];
    for (int i = 0; i < lanes; i++) picks[i] = first + i;
    return shuffle(e, x, y, picks, lanes);
}

static LLVMValueRef join_parts(const Vector *x, int first, int count) {
    if (count == 1) return x->parts[first];
    LLVMValueRef low = join_parts(x, first, count / 2);
    LLVMValueRef high = join_parts(x, first + count / 2, count / 2);
    return run_of_lanes(x->e, low, high, 0, count * v_part_lanes(x));
}

Vector *v_regroup(Vector *x, int count) {
    if (x->count == count) return x;
    DType from = mask_integers(x->e, v_part_lanes(x)), to = mask_integers(x->e, x->lanes / count);
    if (x->dtype == DT_BOOL && !x->is_constant && from != DT_BOOL && to != DT_BOOL) {
        Vector *bits =
            v_cast(count > x->count ? LLVMSExt : LLVMTrunc, v_cast(LLVMSExt, x, from), to);
        return v_mask_of(bits);
    }
    Vector *result = v_new(x->e, x->dtype, x->lanes, count);
    int old_width = v_part_lanes(x), width = v_part_lanes(result);
    for (int i = 0; i < count; i++) {
        int part = i * width / old_width, lane = i * width % old_width;
        result->parts[i] = width > old_width
                               ? join_parts(x, part, width / old_width)
                               : run_of_lanes(x->e, x->parts[part], NULL, lane, width);
    }
    return result;
}

Vector *v_part(const Vector *x, int index) {
    Vector *part = v_new(x->e, x->dtype, v_part_lanes(x), 1);
    part->parts[0] = x->parts[index];
    if (x->mask_bits) part->mask_bits = v_part(x->mask_bits, index);
    return part;
}

static LLVMValueRef insert(Translation *e, LLVMValueRef vector, const Vector *scalar, int lane) {
    return LLVMBuildInsertElement(e->builder, vector, scalar->parts[0], llvm_int(e, DT_I32, lane),
                                  "");
}

Vector *v_half(const Vector *x, int index) {
    Vector *half = v_new(x->e, x->dtype, x->lanes / 2, x->count / 2);
    for (int i = 0; i < half->count; i++) half->parts[i] = x->parts[index * half->count + i];
    return half;
}

Vector *v_join(const Vector *low, const Vector *high) {
    Vector *whole = v_new(low->e, low->dtype, 2 * low->lanes, 2 * low->count);
    for (int i = 0; i < whole->count; i++)
        whole->parts[i] = (i < low->count ? low : high)->parts[i % low->count];
    return whole;
}

Vector *v_recast(const Vector *x, DType t, int lanes) {
    Vector *other = v_new(x->e, t, lanes, 1);
    other->parts[0] = LLVMBuildBitCast(x->e->builder, x->parts[0], llvm_type(x->e, t, lanes), "");
    return other;
}

Vector *v_splat(Vector *scalar, int lanes) {
    Translation *e = scalar->e;
    if (lanes == 1) return scalar;
    if (scalar->is_constant) return v_constant(e, scalar->dtype, lanes, scalar->constant);
    if (scalar->dtype == DT_BOOL && masks_are_integers(e, lanes)) {
        Vector *bits = v_splat(v_cast(LLVMSExt, scalar, DT_I32), lanes);
        return v_mask_of(bits);
    }
    Vector *x = v_new(e, scalar->dtype, lanes, part_count(e, scalar->dtype, lanes));
    static const int zeros[MOST_LANES];
    int width = v_part_lanes(x);
    LLVMValueRef first = insert(e, LLVMGetPoison(llvm_type(e, x->dtype, width)), scalar, 0);
    LLVMValueRef part = shuffle(e, first, NULL, zeros, width);
    for (int i = 0; i < x->count; i++) x->parts[i] = part;
    return x;
}

Vector *v_lane(const Vector *x, int lane) {
    Translation *e = x->e;
    if (x->lanes == 1) return v_part(x, 0);
    int width = v_part_lanes(x);
    LLVMValueRef index = llvm_int(e, DT_I32, lane % width);
    return v_scalar(e, x->dtype,
                    LLVMBuildExtractElement(e->builder, x->parts[lane / width], index, ""));
}

Vector *v_blank(Translation *e, DType t, int lanes) {
    Vector *x = v_new(e, t, lanes, part_count(e, t, lanes));
    for (int i = 0; i < x->count; i++)
        x->parts[i] = LLVMGetPoison(llvm_type(e, t, v_part_lanes(x)));
    return x;
}

void v_set_lane(Vector *blank, int lane, const Vector *scalar) {
    LLVMValueRef *part = &blank->parts[lane / v_part_lanes(blank)];
    *part = insert(blank->e, *part, scalar, lane % v_part_lanes(blank));
}

Vector *v_from_lanes(Vector *const *scalars, int lanes) {
    if (lanes == 1) return scalars[0];
    Vector *x = v_blank(scalars[0]->e, scalars[0]->dtype, lanes);
    for (int i = 0; i < lanes; i++) v_set_lane(x, i, scalars[i]);
    return x;
}

// Parts of one width, end to end.
typedef struct {
    Translation *e;
    VEC(LLVMValueRef) parts;
    int width;
} PartList;

// One register of a shuffle. LLVM's takes two inputs, so the parts that are needed are taken in
// pairs, and each pair's lanes are blended into the result.
static LLVMValueRef shuffle_part(const PartList *from, const int *picks, int lanes) {
    LLVMValueRef result = NULL;
    bool is_placed[MOST_LANES] = {false};
    for (int start = 0; start < lanes; start++) {
        if (is_placed[start]) continue;
        int first = picks[start] / from->width, second = -1, pair[MOST_LANES], blend[MOST_LANES];
        for (int i = 0; i < lanes; i++) {
            int part = picks[i] / from->width, lane = picks[i] % from->width;
            if (second < 0 && part != first && !is_placed[i]) second = part;
            pair[i] = part == first ? lane : part == second ? from->width + lane : -1;
            blend[i] = pair[i] >= 0 ? lanes + i : is_placed[i] ? i : -1;
            is_placed[i] |= pair[i] >= 0;
        }
        LLVMValueRef taken = shuffle(from->e, from->parts.items[first],
                                     second < 0 ? NULL : from->parts.items[second], pair, lanes);
        result = result ? shuffle(from->e, result, taken, blend, lanes) : taken;
    }
    return result;
}

Vector *v_shuffle(Vector *const *sources, int source_count, const int *picks, int lanes) {
    const Vector *model = sources[0];
    Translation *e = model->e;
    for (int i = 0; i < lanes; i++)
        if (picks[i] < 0 || picks[i] >= source_count * model->lanes)
            translation_fail(e, "a shuffle picks the missing lane %d", picks[i]);
    if (lanes == 1 || model->lanes == 1) {
        Vector *scalars[MOST_LANES] = {NULL};
        for (int i = 0; i < lanes; i++)
            scalars[i] = v_lane(sources[picks[i] / model->lanes], picks[i] % model->lanes);
        return v_from_lanes(scalars, lanes);
    }
    PartList from = {.e = e, .width = v_part_lanes(model)};
    for (int i = 0; i < source_count; i++) {
        const Vector *source = v_regroup(sources[i], model->count);
        for (int j = 0; j < source->count; j++) VEC_PUSH(e->c, from.parts, source->parts[j]);
    }
    Vector *result = v_new(e, model->dtype, lanes, part_count(e, model->dtype, lanes));
    int width = v_part_lanes(result);
    for (int i = 0; i < result->count; i++, picks += width)
        result->parts[i] = shuffle_part(&from, picks, width);
    return result;
}

// One bit a lane.
static LLVMValueRef mask_bits(const Vector *part) {
    LLVMTypeRef type = LLVMIntTypeInContext(part->e->context, part->lanes);
    return LLVMBuildBitCast(part->e->builder, part->parts[0], type, "");
}

Vector *v_any(Vector *mask) {
    Vector *folded = v_part(mask, 0);
    for (int i = 1; i < mask->count; i++) folded = v_or(folded, v_part(mask, i));
    return v_scalar(mask->e, DT_BOOL, LLVMBuildIsNotNull(mask->e->builder, mask_bits(folded), ""));
}

Vector *v_first(Vector *mask) {
    Translation *e = mask->e;
    LLVMTypeRef type = LLVMIntTypeInContext(e->context, mask->lanes);
    LLVMValueRef bits = LLVMConstNull(type);
    for (int i = 0, lane = 0; i < mask->count; i++, lane += v_part_lanes(mask)) {
        LLVMValueRef part = LLVMBuildZExt(e->builder, mask_bits(v_part(mask, i)), type, "");
        part = LLVMBuildShl(e->builder, part, LLVMConstInt(type, lane, false), "");
        bits = LLVMBuildOr(e->builder, bits, part, "");
    }
    LLVMValueRef zeros = llvm_intrinsic(e, "llvm.cttz", (LLVMTypeRef[]){type, NULL},
                                        (LLVMValueRef[]){bits, llvm_int(e, DT_BOOL, false)}, 2);
    return v_scalar(e, DT_I64,
                    LLVMBuildIntCast2(e->builder, zeros, llvm_type(e, DT_I64, 1), false, ""));
}

// Variables, branches and loops. A variable is a stack slot for each part, which LLVM promotes to
// a register in all but the host routine.
#include "cpu/vector.h"

struct Variable {
    DType dtype;
    Vector *slots; // Typed as what they hold, though the parts are addresses.
};

// Without mask registers, LLVM would carry a mask around a loop packed into narrow lanes.
static DType held_dtype(const Translation *e, DType t, int lanes) {
    return t == DT_BOOL && masks_are_integers(e, lanes) ? DT_I32 : t;
}

Variable *v_variable_new(Translation *e, DType t, int lanes) {
    DType held = held_dtype(e, t, lanes);
    Vector *slots = v_new(e, held, lanes, part_count(e, held, lanes));
    LLVMTypeRef type = llvm_type(e, held, v_part_lanes(slots));
    for (int i = 0; i < slots->count; i++)
        slots->parts[i] = LLVMBuildAlloca(e->frame_builder, type, "");
    return compiler_copy(e->c, &(Variable){t, slots}, sizeof(Variable));
}

Variable *v_variable_of(Vector *initial) {
    Variable *variable = v_variable_new(initial->e, initial->dtype, initial->lanes);
    v_variable_set(variable, initial);
    return variable;
}

Vector *v_variable_get(const Variable *variable) {
    const Vector *slots = variable->slots;
    Translation *e = slots->e;
    Vector *x = v_new(e, slots->dtype, slots->lanes, slots->count);
    LLVMTypeRef type = llvm_type(e, x->dtype, v_part_lanes(x));
    for (int i = 0; i < x->count; i++)
        x->parts[i] = LLVMBuildLoad2(e->builder, type, slots->parts[i], "");
    return x->dtype == variable->dtype ? x : v_mask_of(x);
}

void v_variable_set(const Variable *variable, Vector *x) {
    const Vector *slots = variable->slots;
    if (x->dtype != variable->dtype || x->lanes != slots->lanes)
        translation_fail(x->e, "a variable of %sx%d is set to %sx%d", dtype_name(variable->dtype),
                         slots->lanes, dtype_name(x->dtype), x->lanes);
    x = x->dtype == slots->dtype ? v_regroup(x, slots->count) : v_cast(LLVMSExt, x, slots->dtype);
    for (int i = 0; i < x->count; i++) LLVMBuildStore(x->e->builder, x->parts[i], slots->parts[i]);
}

LLVMValueRef stack_bytes(Translation *e, int64_t bytes, int alignment) {
    LLVMTypeRef type = LLVMArrayType2(llvm_type(e, DT_U8, 1), bytes);
    LLVMValueRef address = LLVMBuildAlloca(e->frame_builder, type, "");
    LLVMSetAlignment(address, alignment);
    return address;
}

LLVMBasicBlockRef v_block_new(Translation *e) {
    return LLVMAppendBasicBlockInContext(e->context, e->function, "");
}

void v_block_enter(Translation *e, LLVMBasicBlockRef block) {
    LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(e->builder));
    LLVMPositionBuilderAtEnd(e->builder, block);
}

void v_block_jump(Translation *e, LLVMBasicBlockRef to) {
    if (!LLVMGetBasicBlockTerminator(LLVMGetInsertBlock(e->builder))) LLVMBuildBr(e->builder, to);
}

void v_block_branch(Vector *condition, LLVMBasicBlockRef yes, LLVMBasicBlockRef no, bool is_rare) {
    Translation *e = condition->e;
    LLVMValueRef branch = LLVMBuildCondBr(e->builder, condition->parts[0], yes, no);
    if (!is_rare) return;
    LLVMMetadataRef weights[] = {LLVMMDStringInContext2(e->context, "branch_weights", 14),
                                 LLVMValueAsMetadata(llvm_int(e, DT_I32, 1)),
                                 LLVMValueAsMetadata(llvm_int(e, DT_I32, 2000))};
    LLVMMetadataRef node = LLVMMDNodeInContext2(e->context, weights, COUNT_OF(weights));
    LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(e->context, "prof", 4),
                    LLVMMetadataAsValue(e->context, node));
}

LLVMBasicBlockRef v_rarely_begin(Vector *condition) {
    Translation *e = condition->e;
    LLVMBasicBlockRef body = v_block_new(e), after = v_block_new(e);
    v_block_branch(condition, body, after, true);
    v_block_enter(e, body);
    return after;
}

void v_rarely_end(Translation *e, LLVMBasicBlockRef after) {
    v_block_jump(e, after);
    v_block_enter(e, after);
}

Exception v_exception_begin(Vector *usual, Vector *mask) {
    Variable *value = v_variable_of(usual);
    return (Exception){value, v_rarely_begin(v_any(mask))};
}

Vector *v_exception_end(Exception exception, Vector *instead) {
    v_variable_set(exception.value, instead);
    v_rarely_end(instead->e, exception.after);
    return v_variable_get(exception.value);
}

static bool runs_once(const Vector *start, const Vector *end, const Vector *step) {
    return start->is_constant && end->is_constant && step->is_constant &&
           start->constant.i < end->constant.i &&
           (uint64_t)end->constant.i - (uint64_t)start->constant.i <= (uint64_t)step->constant.i;
}

// The test is made once before the loop and then at its foot, which spares LLVM rotating it.
Loop v_loop_begin(Vector *start, Vector *end, Vector *step) {
    Translation *e = start->e;
    Loop loop = {.end = end, .step = step, .body = v_block_new(e), .after = v_block_new(e)};
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
    v_block_branch(v_lt(start, end), loop.body, loop.after, false);
    v_block_enter(e, loop.body);
    // LLVM's few passes would not see this, and a short row's tail would compute its mask each
    // time.
    if (runs_once(start, end, step)) {
        loop.index = start;
        return loop;
    }
    loop.index = v_scalar(e, DT_I64, LLVMBuildPhi(e->builder, llvm_type(e, DT_I64, 1), ""));
    LLVMAddIncoming(loop.index->parts[0], start->parts, &before, 1);
    return loop;
}

Loop v_lane_loop_begin(const Vector *x) {
    return v_loop_begin(v_index(x->e, 0), v_index(x->e, x->lanes), v_index(x->e, 1));
}

// Small constant steps are those of loops over memory, far from where the index would overflow; a
// step of 1 never does. Any other is compared with the distance left.
void v_loop_end(const Loop *loop) {
    Vector *index = loop->index, *step = loop->step;
    Translation *e = index->e;
    LLVMBasicBlockRef foot = LLVMGetInsertBlock(e->builder);
    if (index->is_constant) {
        v_block_jump(e, loop->after);
    } else if (!LLVMGetBasicBlockTerminator(foot)) {
        bool is_small = step->is_constant && step->constant.i <= INT32_MAX;
        Vector *next = v_add(index, step);
        if (is_small) LLVMSetNSW(next->parts[0], true);
        Vector *goes_on =
            is_small ? v_lt(next, loop->end) : v_lt(v_bits(step), v_bits(v_sub(loop->end, index)));
        v_block_branch(goes_on, loop->body, loop->after, false);
        LLVMAddIncoming(index->parts[0], next->parts, &foot, 1);
    }
    v_block_enter(e, loop->after);
}

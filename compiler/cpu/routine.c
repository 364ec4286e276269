// One routine as an LLVM function: its signature, and a walk over its steps.
#include "cpu/maths.h"

#include <string.h>

#include "base/text.h"

enum { KERNEL_FIXED_PARAMS = 3 }; // A kernel's captures follow these, and so do a launch's.

typedef struct {
    Translation *e;
    const Routine *routine;
    Vector **values; // Both by step id.
    Variable **variables;
    const Loop *loop; // The innermost.
    Variable *status;
    LLVMBasicBlockRef exit;
    bool needs_fence;
    Vector *captures; // One array serves all launches: each waits for its kernel.
    int capture_room;
} Walk;

static void add_flag(Translation *e, LLVMValueRef function, LLVMAttributeIndex at,
                     const char *name) {
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAddAttributeAtIndex(function, at, LLVMCreateEnumAttribute(e->context, kind, 0));
}

static void add_setting(Translation *e, const char *key, const char *value) {
    LLVMAddAttributeAtIndex(
        e->function, LLVMAttributeFunctionIndex,
        LLVMCreateStringAttribute(e->context, key, strlen(key), value, strlen(value)));
}

static LLVMValueRef declare(Translation *e, const char *name, LLVMTypeRef type) {
    LLVMValueRef function = LLVMGetNamedFunction(e->module, name);
    if (function) return function;
    function = LLVMAddFunction(e->module, name, type);
    add_flag(e, function, LLVMAttributeFunctionIndex, "nounwind");
    return function;
}

static LLVMTypeRef call_type(Translation *e, DType result, LLVMValueRef *arguments, int count) {
    LLVMTypeRef *types = NEW_ARRAY(e->c, LLVMTypeRef, count);
    for (int i = 0; i < count; i++) types[i] = LLVMTypeOf(arguments[i]);
    return LLVMFunctionType(llvm_type(e, result, 1), types, count, false);
}

LLVMValueRef translate_external_call(Translation *e, const char *name, DType result,
                                     LLVMValueRef *arguments, int count) {
    LLVMTypeRef type = call_type(e, result, arguments, count);
    return LLVMBuildCall2(e->builder, type, declare(e, name, type), arguments, count, "");
}

#define AS_NAME(name) #name,
static int runtime_call_position(Translation *e, const char *name) {
    static const char *const names[] = {RUNTIME_CALLS(AS_NAME)};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0) return i;
    translation_fail(e, "the runtime has no call `%s`", name);
}

// The first argument is the worker, which leads to the table of runtime calls.
static Vector *call_runtime(Translation *e, const char *name, DType result, LLVMValueRef *arguments,
                            int count) {
    Vector *position = v_index(e, runtime_call_position(e, name));
    Vector *table = v_load(v_scalar(e, DT_PTR, arguments[0]), NULL, DT_PTR, 1, 1);
    Vector *callee = v_load(v_offset(table, position, sizeof(RuntimeCall *)), NULL, DT_PTR, 1, 1);
    LLVMTypeRef type = call_type(e, result, arguments, count);
    return v_scalar(e, result,
                    LLVMBuildCall2(e->builder, type, callee->parts[0], arguments, count, ""));
}

// A helper takes a vector as one parameter a part.
static LLVMTypeRef routine_type(Translation *e, const Routine *routine) {
    LLVMTypeRef status = llvm_type(e, DT_I64, 1), address = llvm_type(e, DT_PTR, 1);
    if (routine->kind == ROUTINE_HOST)
        return LLVMFunctionType(status, (LLVMTypeRef[]){address, address, address}, 3, false);
    if (routine->kind == ROUTINE_KERNEL)
        return LLVMFunctionType(status, (LLVMTypeRef[]){address, address, status, status}, 4,
                                false);
    VEC(LLVMTypeRef) types = {0};
    VEC_EACH (param, routine->params) {
        int count = part_count(e, param->dtype, param->lanes);
        for (int i = 0; i < count; i++)
            VEC_PUSH(e->c, types, llvm_type(e, param->dtype, param->lanes / count));
    }
    return LLVMFunctionType(status, types.items, types.count, false);
}

LLVMValueRef routine_function(Translation *e, const Routine *routine) {
    bool is_host = routine->kind == ROUTINE_HOST;
    const char *name = is_host ? e->entry : string_format(e->c, "%s_%s", e->entry, routine->name);
    return declare(e, name, routine_type(e, routine));
}

static const Step *operand_step(Walk *w, const Step *step, int index) {
    const Step *used = index < step->operands.count ? step->operands.items[index] : NULL;
    if (!used || used->owner != w->routine)
        translation_fail(w->e, "operand %d of step %d is missing or another routine's", index,
                         step->id);
    return used;
}

static Vector *operand(Walk *w, const Step *step, int index) {
    Vector *x = w->values[operand_step(w, step, index)->id];
    if (!x) translation_fail(w->e, "operand %d of step %d has no value yet", index, step->id);
    return x;
}

static Vector *optional_operand(Walk *w, const Step *step, int index) {
    bool is_given = index < step->operands.count && step->operands.items[index];
    return is_given ? operand(w, step, index) : NULL;
}

static Variable *variable_operand(Walk *w, const Step *step) {
    Variable *variable = w->variables[operand_step(w, step, 0)->id];
    if (!variable) translation_fail(w->e, "step %d uses a variable that is not declared", step->id);
    return variable;
}

// Captures lie in their own types, each at the start of a slot.
static Vector *capture_address(Vector *captures, int index) {
    return v_offset(captures, v_index(captures->e, index), sizeof(Scalar));
}

static Vector *translate_launch(Walk *w, const Step *step) {
    Translation *e = w->e;
    int count = step->operands.count - KERNEL_FIXED_PARAMS;
    if (step->operands.count != step->routine->params.count)
        translation_fail(e, "a launch of %s has the wrong number of captures", step->routine->name);
    if (!w->captures || count > w->capture_room) {
        w->capture_room = 2 * count + 1;
        int64_t bytes = w->capture_room * (int64_t)sizeof(Scalar);
        w->captures = v_scalar(e, DT_PTR, stack_bytes(e, bytes, sizeof(Scalar)));
    }
    for (int i = 0; i < count; i++)
        v_store(capture_address(w->captures, i), NULL, operand(w, step, KERNEL_FIXED_PARAMS + i), 1,
                false);
    LLVMValueRef arguments[] = {operand(w, step, 0)->parts[0],
                                routine_function(e, step->routine),
                                w->captures->parts[0],
                                v_convert(operand(w, step, 1), DT_I64)->parts[0],
                                v_convert(operand(w, step, 2), DT_I64)->parts[0],
                                llvm_int(e, DT_I64, step->number)};
    return call_runtime(e, "td_rt_launch", DT_I64, arguments, COUNT_OF(arguments));
}

static Vector *translate_runtime_call(Walk *w, const Step *step) {
    LLVMValueRef *arguments = NEW_ARRAY(w->e->c, LLVMValueRef, step->operands.count);
    for (int i = 0; i < step->operands.count; i++) {
        Vector *x = operand(w, step, i);
        arguments[i] = (dtype_kind(x->dtype) == KIND_ADDRESS ? x : v_convert(x, DT_I64))->parts[0];
    }
    DType t = step->lanes ? step->dtype : DT_I64;
    return call_runtime(w->e, step->name, t, arguments, step->operands.count);
}

static Vector *translate_helper_call(Walk *w, const Step *step) {
    Translation *e = w->e;
    VEC(LLVMValueRef) arguments = {0};
    for (int i = 0; i < step->operands.count; i++) {
        Vector *x = operand(w, step, i);
        x = v_regroup(x, part_count(e, x->dtype, x->lanes));
        for (int j = 0; j < x->count; j++) VEC_PUSH(e->c, arguments, x->parts[j]);
    }
    LLVMValueRef helper = routine_function(e, step->routine);
    return v_scalar(e, DT_I64,
                    LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(helper), helper,
                                   arguments.items, arguments.count, ""));
}

static LLVMValueRef translate_data(Translation *e, const Step *step) {
    LLVMValueRef bytes = LLVMConstStringInContext2(e->context, step->data, step->number, true);
    LLVMValueRef global = map_get(&e->globals, bytes);
    if (global) return global;
    global = LLVMAddGlobal(e->module, LLVMTypeOf(bytes), "");
    map_put(e->c, &e->globals, bytes, global);
    LLVMSetInitializer(global, bytes);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetAlignment(global, step->number >= 1024 ? 64 : 8);
    return global;
}

static Vector *translate_lane(Vector *x, Vector *index) {
    index = v_convert(index, DT_I64);
    if (index->is_constant) return v_lane(x, (int)(index->constant.i & (x->lanes - 1)));
    return v_element(v_spill(x), x->dtype, v_and(index, v_int(index, x->lanes - 1)));
}

// The same 32- or 64-bit values, of which LLVM knows nothing.
static Vector *hide_origin(Vector *x) {
    DType carrier = dtype_bytes(x->dtype) == 4 ? DT_F32 : DT_F64;
    return v_as(x->dtype, v_intrinsic("llvm.arithmetic.fence", v_as(carrier, x)));
}

// LLVM would shift zeros in by AVX-512's expansion, which on Zen waits for its register's old
// value.
static Vector *hide_zeros(Vector *x) {
    bool may_expand =
        x->e->target->isa == ISA_AVX512 && dtype_bytes(x->dtype) >= 4 && x->lanes >= 4;
    return may_expand && LLVMIsNull(x->parts[0]) ? hide_origin(x) : x;
}

static Vector *translate_shuffle(Walk *w, const Step *step) {
    Vector *sources[] = {operand(w, step, 0), optional_operand(w, step, 1)};
    if (sources[1] && sources[1]->lanes != sources[0]->lanes)
        translation_fail(w->e, "the operands of shuffle %d differ in lanes", step->id);
    for (int i = 0; sources[1] && i < COUNT_OF(sources); i++) sources[i] = hide_zeros(sources[i]);
    Vector *result = v_shuffle(sources, sources[1] ? 2 : 1, step->data, step->lanes);
    return step->flag && dtype_bytes(result->dtype) >= 4 ? hide_origin(result) : result;
}

// LLVM makes a constant mask anew at each step of a loop, in half of a general register, and that
// waits for whatever the register last held. A mask that it cannot compute is made once.
static Vector *hide_lane_numbers(Vector *x) {
    bool is_mask = x->e->target->isa == ISA_AVX512 && x->dtype == DT_I32 && x->lanes >= 4;
    return is_mask ? hide_origin(x) : x;
}

static Vector *translate_operation(Walk *w, const Step *step) {
    Vector *operands[3] = {NULL};
    for (int i = 0; i < op_info[step->op].arity; i++) operands[i] = operand(w, step, i);
    if (step->op == OP_LT && step->operands.items[0]->kind == STEP_IOTA &&
        LLVMIsConstant(operands[1]->parts[0]))
        operands[0] = hide_lane_numbers(operands[0]);
    if (step->op == OP_SELECT && step->flag)
        return v_unguessed_select(operands[0], operands[1], operands[2]);
    if (step->op == OP_DIV && step->flag)
        return maths_divide_by_invariant(operands[0], operands[1]);
    return v_op(step->op, operands);
}

static void translate_block(Walk *w, StepList steps);

static void translate_if(Walk *w, const Step *step) {
    Translation *e = w->e;
    LLVMBasicBlockRef yes = v_block_new(e), after = v_block_new(e);
    LLVMBasicBlockRef arms[] = {yes, step->bodies[1].count ? v_block_new(e) : after};
    v_block_branch(operand(w, step, 0), arms[0], arms[1], step->flag);
    for (int i = 0; i < 2 && arms[i] != after; i++) {
        v_block_enter(e, arms[i]);
        translate_block(w, step->bodies[i]);
        v_block_jump(e, after);
    }
    v_block_enter(e, after);
}

static void translate_for(Walk *w, const Step *step) {
    const Loop *outer = w->loop;
    Loop loop = v_loop_begin(operand(w, step, 0), operand(w, step, 1), operand(w, step, 2));
    w->values[step->id] = loop.index;
    w->loop = &loop;
    translate_block(w, step->bodies[0]);
    v_loop_end(&loop);
    w->loop = outer;
}

static void translate_break(Walk *w, const Step *step) {
    if (!w->loop) translation_fail(w->e, "a break is outside any loop");
    LLVMBasicBlockRef onward = v_block_new(w->e);
    v_block_branch(operand(w, step, 0), w->loop->after, onward, false);
    v_block_enter(w->e, onward);
}

static void translate_return(Walk *w, int64_t status) {
    v_variable_set(w->status, v_index(w->e, status));
    v_block_jump(w->e, w->exit);
}

// Gives the step's value, or NULL if it has none.
static Vector *translate_step(Walk *w, const Step *step) {
    Translation *e = w->e;
    DType t = step->dtype;
    switch (step->kind) {
    case STEP_CONST: return v_constant(e, t, step->lanes, step->constant);
    case STEP_PARAM: translation_fail(e, "a parameter is in a block");
    case STEP_OP: return translate_operation(w, step);
    case STEP_CAST: return v_convert(operand(w, step, 0), t);
    case STEP_SPLAT: return v_splat(operand(w, step, 0), step->lanes);
    case STEP_IOTA: return v_ramp(e, t, step->lanes, 1);
    case STEP_LANE: return translate_lane(operand(w, step, 0), operand(w, step, 1));
    case STEP_SHUFFLE: return translate_shuffle(w, step);
    case STEP_ANY: return v_any(operand(w, step, 0));
    case STEP_FIRST: return v_first(operand(w, step, 0));
    case STEP_VAR: w->variables[step->id] = v_variable_new(e, t, step->lanes); break;
    case STEP_GET: return v_variable_get(variable_operand(w, step));
    case STEP_SET: v_variable_set(variable_operand(w, step), operand(w, step, 1)); break;
    case STEP_STACK: return v_scalar(e, t, stack_bytes(e, step->number, 64));
    case STEP_DATA: return v_scalar(e, t, translate_data(e, step));
    case STEP_OFFSET: return v_offset(operand(w, step, 0), operand(w, step, 1), step->number);
    case STEP_STEADY: return v_steady(operand(w, step, 0));
    case STEP_LOAD:
        return v_load(operand(w, step, 0), optional_operand(w, step, 1), t, step->lanes,
                      step->number);
    case STEP_MEMBER:
        return v_load_member(operand(w, step, 0), t, step->lanes, (int)step->number,
                             (int)step->constant.i);
    case STEP_LOOK_UP: return v_look_up(operand(w, step, 0), t, operand(w, step, 1));
    case STEP_PICK: return v_pick(operand(w, step, 0), t, (int)step->number, operand(w, step, 1));
    case STEP_STORE:
        w->needs_fence |= step->flag;
        v_store(operand(w, step, 0), optional_operand(w, step, 1), operand(w, step, 2),
                step->number, step->flag);
        break;
    case STEP_GATHER:
        return v_gather(operand(w, step, 0), optional_operand(w, step, 1), t, operand(w, step, 2));
    case STEP_SCATTER:
        v_scatter(operand(w, step, 0), optional_operand(w, step, 1), operand(w, step, 2),
                  operand(w, step, 3));
        break;
    case STEP_PREFETCH: v_prefetch(operand(w, step, 0), step->number); break;
    case STEP_IF: translate_if(w, step); break;
    case STEP_FOR: translate_for(w, step); break;
    case STEP_BREAK: translate_break(w, step); break;
    case STEP_RUNTIME: return translate_runtime_call(w, step);
    case STEP_CALL: return translate_helper_call(w, step);
    case STEP_LAUNCH: return translate_launch(w, step);
    case STEP_RETURN: translate_return(w, step->number); break;
#define STEP_AS_CASE(tag, name) case STEP_##tag:
        GPU_STEP_KINDS(STEP_AS_CASE) translation_fail(w->e, "step %d needs a GPU", step->id);
    }
    return NULL;
}

static void translate_block(Walk *w, StepList steps) {
    VEC_EACH (step, steps) {
        if (step->lanes > MOST_LANES || (step->lanes & (step->lanes - 1)))
            translation_fail(w->e, "step %d has %d lanes", step->id, step->lanes);
        w->values[step->id] = translate_step(w, step);
        if (step->kind == STEP_RETURN) return;
    }
}

static void bind_params(Walk *w) {
    Translation *e = w->e;
    RoutineKind kind = w->routine->kind;
    unsigned next = 0;
    VEC_EACH (param, w->routine->params) {
        DType t = param->dtype;
        if (kind == ROUTINE_KERNEL && param_at >= KERNEL_FIXED_PARAMS) {
            Vector *captures = v_scalar(e, DT_PTR, LLVMGetParam(e->function, 1));
            Vector *address = capture_address(captures, param_at - KERNEL_FIXED_PARAMS);
            w->values[param->id] = v_load(address, NULL, t, 1, 1);
            continue;
        }
        if (kind == ROUTINE_KERNEL && next == 1) next++; // The captures' address.
        if (kind == ROUTINE_HELPER && t == DT_PTR && param->lanes == 1)
            add_flag(e, e->function, next + 1, "noalias");
        Vector *x = v_new(e, t, param->lanes, part_count(e, t, param->lanes));
        for (int i = 0; i < x->count; i++) x->parts[i] = LLVMGetParam(e->function, next++);
        w->values[param->id] = x;
    }
}

// Only the definition is hidden. Other objects then reach it through a table, and may be loaded at
// any distance.
static void begin_function(Translation *e, const Routine *routine) {
    e->function = routine_function(e, routine);
    if (LLVMCountBasicBlocks(e->function)) translation_fail(e, "two routines have one name");
    if (routine->kind != ROUTINE_HOST) LLVMSetVisibility(e->function, LLVMHiddenVisibility);
    add_flag(e, e->function, LLVMAttributeFunctionIndex, "noinline");
    // Without one, LLVM cannot align the frame, and spilled vectors straddle cache lines.
    if (routine->kind == ROUTINE_KERNEL) add_setting(e, "frame-pointer", "all");
    add_setting(e, "tune-cpu", e->target->tune);
    add_setting(e, "probe-stack", "inline-asm");
    if (e->target->isa == ISA_AVX512) add_setting(e, "prefer-vector-width", "512");

    LLVMPositionBuilderAtEnd(e->builder, v_block_new(e));
    LLVMBasicBlockRef body = v_block_new(e);
    LLVMPositionBuilderBefore(e->frame_builder, LLVMBuildBr(e->builder, body));
    v_block_enter(e, body);
}

void translate_routine(Translation *e, const Routine *routine) {
    begin_function(e, routine);
    Walk w = {.e = e,
              .routine = routine,
              .values = NEW_ARRAY(e->c, Vector *, routine->step_count),
              .variables = NEW_ARRAY(e->c, Variable *, routine->step_count),
              .status = v_variable_of(v_index(e, 0)),
              .exit = v_block_new(e)};
    bind_params(&w);
    translate_block(&w, routine->body);
    v_block_jump(e, w.exit);
    v_block_enter(e, w.exit);
    if (w.needs_fence) translate_store_fence(e);
    LLVMBuildRet(e->builder, v_variable_get(w.status)->parts[0]);
}

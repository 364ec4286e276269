#include "schedule/emit.h"

Emitter emit_begin(Compiler *c, RoutineKind kind) {
    Routine *routine = NEW(c, Routine);
    routine->kind = kind;
    return (Emitter){.c = c, .routine = routine, .body = &routine->body};
}

static Step *new_step(Emitter *e, StepKind kind, DType dtype, int lanes) {
    Step *step = NEW(e->c, Step);
    *step = (Step){.kind = kind,
                   .id = e->routine->step_count++,
                   .owner = e->routine,
                   .dtype = dtype,
                   .lanes = lanes};
    return step;
}

Step *emit_param(Emitter *e, DType dtype) {
    Step *param = new_step(e, STEP_PARAM, dtype, 1);
    VEC_PUSH(e->c, e->routine->params, param);
    return param;
}

static Step *new_const(Emitter *e, DType dtype, int lanes, Scalar value) {
    Step *step = emit_step(e, STEP_CONST, dtype, lanes, NULL, 0);
    step->constant = value;
    return step;
}

static Step *local(Emitter *e, Step *step) {
    if (!step || step->owner == e->routine) return step;
    if (step->kind == STEP_CONST) return new_const(e, step->dtype, step->lanes, step->constant);
    Step *param = map_get(&e->parameters, step);
    if (param) return param;
    if (e->routine->kind != ROUTINE_KERNEL && e->routine->kind != ROUTINE_GPU_KERNEL)
        diag_internal(e->c, "a value has left its kernel");
    param = emit_param(e, step->dtype);
    map_put(e->c, &e->parameters, step, param);
    VEC_PUSH(e->c, e->captures, step);
    return param;
}

Step *emit_step(Emitter *e, StepKind kind, DType dtype, int lanes, Step *const *operands,
                int count) {
    StepList used = {count ? NEW_ARRAY(e->c, Step *, count) : NULL, count, count};
    for (int i = 0; i < count; i++) used.items[i] = local(e, operands[i]);
    Step *step = new_step(e, kind, dtype, lanes);
    step->operands = used;
    VEC_PUSH(e->c, *e->body, step);
    return step;
}

Step *emit_const(Emitter *e, DType dtype, Scalar value) { return new_const(e, dtype, 1, value); }
Step *emit_int(Emitter *e, int64_t n) { return emit_const(e, DT_I64, (Scalar){.i = n}); }

Step *emit_number(Emitter *e, DType dtype, int64_t n) {
    return emit_const(e, dtype, td_element_convert((Scalar){.i = n}, DT_I64, dtype));
}

Step *emit_splat(Emitter *e, Step *x, int lanes) {
    if (x->lanes >= lanes) return x;
    if (x->kind == STEP_CONST) return new_const(e, x->dtype, lanes, x->constant);
    return emit_step(e, STEP_SPLAT, x->dtype, lanes, STEPS(x));
}

Step *emit_iota(Emitter *e, DType dtype, int lanes) {
    return lanes == 1 ? emit_number(e, dtype, 0) : emit_step(e, STEP_IOTA, dtype, lanes, NULL, 0);
}

Step *emit_cast(Emitter *e, Step *x, DType dtype) {
    if (x->dtype == dtype) return x;
    if (x->kind == STEP_CONST && dtype_kind(dtype) != KIND_ADDRESS)
        return new_const(e, dtype, x->lanes, td_element_convert(x->constant, x->dtype, dtype));
    // An integer that was widened converts as it would have before.
    Step *narrow = x->kind == STEP_CAST && x->owner == e->routine ? x->operands.items[0] : NULL;
    if (narrow && x->dtype == DT_I64 && dtype_is_integer(narrow->dtype) &&
        dtype_bytes(narrow->dtype) < 8 && dtype_kind(dtype) != KIND_ADDRESS)
        return emit_cast(e, narrow, dtype);
    return emit_step(e, STEP_CAST, dtype, x->lanes, STEPS(x));
}

// The operand that the result equals, if that is plain to see.
static Step *unchanged_operand(Op op, Step *const *operands) {
    Step *x = operands[0], *y = operands[op_info[op].arity - 1];
    if (op == OP_SELECT) return x->kind == STEP_CONST ? operands[x->constant.i ? 1 : 2] : NULL;
    if (dtype_is_float(x->dtype)) return NULL;
    bool keeps_by_one = op == OP_MUL || (op == OP_AND && x->dtype == DT_BOOL);
    if (keeps_by_one && (step_is(x, 0) || step_is(y, 0))) return step_is(x, 0) ? x : y;
    if (op == OP_SUB || op == OP_FLOORDIV) return step_is(y, op == OP_FLOORDIV) ? x : NULL;
    if (op != OP_ADD && op != OP_OR && !keeps_by_one) return NULL;
    return step_is(y, keeps_by_one) ? x : step_is(x, keeps_by_one) ? y : NULL;
}

Step *emit_op(Emitter *e, Op op, Step *const *operands) {
    int arity = op_info[op].arity, lanes = 1, constants = 0;
    Scalar known[3];
    for (int i = 0; i < arity; i++) {
        if (operands[i]->lanes > lanes) lanes = operands[i]->lanes;
        constants += operands[i]->kind == STEP_CONST;
        known[i] = operands[i]->constant;
    }
    DType t = operands[arity - 1]->dtype, result = op_info[op].gives_bool ? DT_BOOL : t;
    Step *same = unchanged_operand(op, operands), *wide[3];
    if (same) return emit_splat(e, same, lanes);
    if (constants == arity && op_folds(op))
        return new_const(e, result, lanes, op_evaluate(op, t, known));
    for (int i = 0; i < arity; i++) wide[i] = emit_splat(e, operands[i], lanes);
    Step *step = emit_step(e, STEP_OP, result, lanes, wide, arity);
    step->op = op;
    return step;
}

Step *emit_binary(Emitter *e, Op op, Step *x, Step *y) {
    return emit_op(e, op, (Step *[]){x, y, y});
}

Step *emit_with(Emitter *e, Op op, Step *x, int64_t n) {
    return emit_binary(e, op, x, emit_number(e, x->dtype, n));
}

Step *emit_not(Emitter *e, Step *x) { return emit_op(e, OP_NOT, (Step *[]){x, x, x}); }

Step *emit_select(Emitter *e, Step *condition, Step *x, Step *y) {
    return emit_op(e, OP_SELECT, (Step *[]){condition, x, y});
}

Step *emit_unguessed_select(Emitter *e, Step *condition, Step *x, Step *y) {
    Step *chosen = emit_select(e, condition, x, y);
    if (chosen->kind == STEP_OP && chosen->op == OP_SELECT) chosen->flag = true;
    return chosen;
}

Step *emit_both(Emitter *e, Step *mask, Step *condition) {
    return mask ? emit_binary(e, OP_AND, mask, condition) : condition;
}

Step *emit_any(Emitter *e, Step *mask) {
    return mask->lanes == 1 ? mask : emit_step(e, STEP_ANY, DT_BOOL, 1, STEPS(mask));
}

Step *emit_shuffle(Emitter *e, Step *x, Step *y, const int *picks, int lanes) {
    Step *step = emit_step(e, STEP_SHUFFLE, x->dtype, lanes, STEPS(x, y));
    step->data = compiler_copy(e->c, picks, sizeof(int) * (size_t)lanes);
    return step;
}

Step *emit_half(Emitter *e, Step *x, bool upper) {
    int lanes = x->lanes / 2, picks[MOST_LANES];
    if (lanes == 1) return emit_step(e, STEP_LANE, x->dtype, 1, STEPS(x, emit_int(e, upper)));
    for (int i = 0; i < lanes; i++) picks[i] = upper ? lanes + i : i;
    return emit_shuffle(e, x, x, picks, lanes);
}

Step *emit_take_digit(Emitter *e, Step **number, Step *base) {
    Step *whole = *number;
    *number = emit_binary(e, OP_FLOORDIV, whole, base);
    return emit_binary(e, OP_SUB, whole, emit_binary(e, OP_MUL, *number, base));
}

Step *emit_first_lanes(Emitter *e, Step *count, int lanes) {
    Step *limit = emit_cast(e, emit_with(e, OP_MIN, count, lanes), DT_I32);
    return emit_binary(e, OP_LT, emit_iota(e, DT_I32, lanes), limit);
}

Step *emit_var(Emitter *e, DType dtype, int lanes) {
    return emit_step(e, STEP_VAR, dtype, lanes, NULL, 0);
}

Step *emit_var_from(Emitter *e, Step *first, int lanes) {
    Step *var = emit_var(e, first->dtype, lanes);
    emit_set(e, var, first);
    return var;
}

Step *emit_get(Emitter *e, Step *var) {
    return emit_step(e, STEP_GET, var->dtype, var->lanes, STEPS(var));
}

void emit_set(Emitter *e, Step *var, Step *value) {
    emit_step(e, STEP_SET, var->dtype, 0, STEPS(var, emit_splat(e, value, var->lanes)));
}

static Step *with_number(Step *step, int64_t number) {
    step->number = number;
    return step;
}

Step *emit_stack(Emitter *e, int64_t bytes) {
    e->stack_bytes += bytes;
    return with_number(emit_step(e, STEP_STACK, DT_PTR, 1, NULL, 0), bytes > 0 ? bytes : 1);
}

Step *emit_data(Emitter *e, const void *data, int64_t bytes) {
    Step *step = emit_step(e, STEP_DATA, DT_PTR, 1, NULL, 0);
    step->data = bytes ? data : "";
    return with_number(step, bytes ? bytes : 1);
}

Step *emit_offset(Emitter *e, Step *address, Step *elements, DType dtype) {
    if (step_is(elements, 0)) return address;
    return with_number(emit_step(e, STEP_OFFSET, DT_PTR, 1, STEPS(address, elements)),
                       dtype_bytes(dtype));
}

Step *emit_load(Emitter *e, DType dtype, int lanes, Step *address, Step *mask) {
    return with_number(emit_step(e, STEP_LOAD, dtype, lanes, STEPS(address, mask)), 1);
}

Step *emit_store(Emitter *e, Step *address, Step *mask, Step *value) {
    return with_number(emit_step(e, STEP_STORE, value->dtype, 0, STEPS(address, mask, value)), 1);
}

void emit_prefetch(Emitter *e, Step *address, int level) {
    with_number(emit_step(e, STEP_PREFETCH, DT_PTR, 0, STEPS(address)), level);
}

static DType widened(DType t) {
    return dtype_is_float(t) ? DT_F64 : dtype_kind(t) == KIND_ADDRESS ? t : DT_I64;
}

Step *emit_load_slot(Emitter *e, Step *slots, int position, DType dtype) {
    Step *address = emit_offset(e, slots, emit_int(e, position), DT_I64);
    return emit_cast(e, emit_load(e, widened(dtype), 1, address, NULL), dtype);
}

void emit_store_slot(Emitter *e, Step *slots, int position, Step *value) {
    Step *address = emit_offset(e, slots, emit_int(e, position), DT_I64);
    emit_store(e, address, NULL, emit_cast(e, value, widened(value->dtype)));
}

static Region enter(Emitter *e, Step *step) {
    Region region = {step, e->body};
    e->body = &step->bodies[0];
    return region;
}

Region emit_if(Emitter *e, Step *condition) {
    return enter(e, emit_step(e, STEP_IF, DT_BOOL, 0, STEPS(condition)));
}

void emit_else(Emitter *e, Region branch) { e->body = &branch.step->bodies[1]; }

Region emit_strided_for(Emitter *e, Step *start, Step *end, Step *stride) {
    return enter(e, emit_step(e, STEP_FOR, start->dtype, 1, STEPS(start, end, stride)));
}

Region emit_for(Emitter *e, Step *start, Step *end, int64_t stride) {
    return emit_strided_for(e, start, end, emit_number(e, start->dtype, stride));
}

Region emit_count(Emitter *e, Step *end) { return emit_for(e, emit_int(e, 0), end, 1); }

void emit_end(Emitter *e, Region region) { e->body = region.outside; }

void emit_break_if(Emitter *e, Step *condition) {
    if (!step_is(condition, 0)) emit_step(e, STEP_BREAK, DT_BOOL, 0, STEPS(condition));
}

Step *emit_coordinate(Emitter *e, GpuCoordinate which) {
    return with_number(emit_step(e, STEP_THREAD, DT_I32, 1, NULL, 0), which);
}

Step *emit_atomic(Emitter *e, Op op, Step *address, Step *value) {
    Step *step = emit_step(e, STEP_ATOMIC, value->dtype, 1, STEPS(address, value));
    step->op = op;
    return step;
}

Region emit_attempt(Emitter *e) {
    return enter(e, emit_step(e, STEP_ATTEMPT, DT_BOOL, 1, NULL, 0));
}

Step *emit_runtime(Emitter *e, const char *name, DType dtype, Step *const *operands, int count) {
    Step *step = emit_step(e, STEP_RUNTIME, dtype, 1, operands, count);
    step->name = name;
    return step;
}

void emit_call(Emitter *e, Routine *helper, Step *const *operands, int count) {
    emit_step(e, STEP_CALL, DT_I64, 1, operands, count)->routine = helper;
}

void emit_failure(Emitter *e) { with_number(emit_step(e, STEP_RETURN, DT_I64, 0, NULL, 0), 1); }

void emit_fail_if(Emitter *e, Step *condition) {
    Region branch = emit_if(e, condition);
    branch.step->flag = true;
    emit_failure(e);
    emit_end(e, branch);
}

// Builds kernel IR. Constants fold, a scalar that meets a vector is splatted, and a step of another
// routine that is used in a kernel becomes one of its captures.
#ifndef TD_SCHEDULE_EMIT_H
#define TD_SCHEDULE_EMIT_H

#include "base/map.h"
#include "schedule/kernel.h"

typedef struct {
    Compiler *c;
    Routine *routine;
    StepList *body; // Where steps go.
    Map parameters; // For each captured step.
    StepList captures;
    int64_t stack_bytes;
} Emitter;

Emitter emit_begin(Compiler *c, RoutineKind kind);
Step *emit_param(Emitter *e, DType dtype);

// `operands` may hold NULL, for a missing mask.
Step *emit_step(Emitter *e, StepKind kind, DType dtype, int lanes, Step *const *operands,
                int count);
#define STEPS(...) (Step *[]){__VA_ARGS__}, (int)(sizeof((Step *[]){__VA_ARGS__}) / sizeof(Step *))

static inline bool step_is(const Step *step, int64_t n) {
    return step->kind == STEP_CONST && step->constant.i == n;
}

Step *emit_const(Emitter *e, DType dtype, Scalar value);
Step *emit_int(Emitter *e, int64_t n);
Step *emit_number(Emitter *e, DType dtype, int64_t n);
Step *emit_splat(Emitter *e, Step *x, int lanes); // Gives a vector back as it is.
Step *emit_iota(Emitter *e, DType dtype, int lanes);
Step *emit_cast(Emitter *e, Step *x, DType dtype);
Step *emit_op(Emitter *e, Op op, Step *const *operands);
Step *emit_binary(Emitter *e, Op op, Step *x, Step *y);
Step *emit_with(Emitter *e, Op op, Step *x, int64_t n); // x op n
Step *emit_not(Emitter *e, Step *x);
Step *emit_select(Emitter *e, Step *condition, Step *x, Step *y);
Step *emit_unguessed_select(Emitter *e, Step *condition, Step *x, Step *y); // Never a branch.
Step *emit_both(Emitter *e, Step *mask, Step *condition);                   // The mask may be NULL.
Step *emit_any(Emitter *e, Step *mask);
Step *emit_shuffle(Emitter *e, Step *x, Step *y, const int *picks, int lanes);
Step *emit_half(Emitter *e, Step *x, bool upper);

// Takes the last digit off an unsigned number.
Step *emit_take_digit(Emitter *e, Step **number, Step *base);

// The lanes below `count`, a positive i64.
Step *emit_first_lanes(Emitter *e, Step *count, int lanes);

Step *emit_var(Emitter *e, DType dtype, int lanes);
Step *emit_var_from(Emitter *e, Step *first, int lanes);
Step *emit_get(Emitter *e, Step *var);
void emit_set(Emitter *e, Step *var, Step *value);

Step *emit_stack(Emitter *e, int64_t bytes);
Step *emit_data(Emitter *e, const void *data, int64_t bytes);
Step *emit_offset(Emitter *e, Step *address, Step *elements, DType dtype);
Step *emit_load(Emitter *e, DType dtype, int lanes, Step *address, Step *mask);
Step *emit_store(Emitter *e, Step *address, Step *mask, Step *value);
void emit_prefetch(Emitter *e, Step *address, int level);

// A slot of runtime/abi.h, which holds a widened scalar.
Step *emit_load_slot(Emitter *e, Step *slots, int position, DType dtype);
void emit_store_slot(Emitter *e, Step *slots, int position, Step *value);

// An `if` or a `for` that is being filled. A `for` is also its counter.
typedef struct {
    Step *step;
    StepList *outside;
} Region;

Region emit_if(Emitter *e, Step *condition);
void emit_else(Emitter *e, Region branch);
Region emit_for(Emitter *e, Step *start, Step *end, int64_t stride);
Region emit_strided_for(Emitter *e, Step *start, Step *end, Step *stride);
Region emit_count(Emitter *e, Step *end); // From 0, in steps of 1.
void emit_end(Emitter *e, Region region);
void emit_break_if(Emitter *e, Step *condition);

// For GPU kernels. An attempt is also the bool that it gives.
Step *emit_coordinate(Emitter *e, GpuCoordinate which);
Step *emit_atomic(Emitter *e, Op op, Step *address, Step *value);
Region emit_attempt(Emitter *e);

Step *emit_runtime(Emitter *e, const char *name, DType dtype, Step *const *operands, int count);
void emit_call(Emitter *e, Routine *helper, Step *const *operands, int count);
void emit_failure(Emitter *e);                  // Returns the status of a failure.
void emit_fail_if(Emitter *e, Step *condition); // The same, if the scalar is true.

#endif

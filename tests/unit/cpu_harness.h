// For the tests of the CPU back end: building kernel IR by hand, and running it.
//
// A *bench* holds routines that each take four buffers and a number. They are compiled together,
// and called through a host routine that picks one by its position.
#ifndef TD_TESTS_CPU_HARNESS_H
#define TD_TESTS_CPU_HARNESS_H

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "cpu/cpu.h"

enum { BUFFERS = 4 };

typedef struct {
    Compiler *c;
    const CpuTarget *target;
    KernelModule module;
    Routine *routine; // Being built, at the end of `block`.
    StepList *block;
    Step *buffers[BUFFERS], *number;
    CpuProgram *program;
} Bench;

static inline Step *new_step(Bench *b, StepKind kind, DType t, int lanes) {
    Step step = {.kind = kind,
                 .id = b->routine->step_count++,
                 .owner = b->routine,
                 .dtype = t,
                 .lanes = lanes};
    return compiler_copy(b->c, &step, sizeof step);
}

static inline Step *add_step(Bench *b, StepKind kind, DType t, int lanes, Step *const *operands,
                             int count) {
    Step *step = new_step(b, kind, t, lanes);
    for (int i = 0; i < count; i++) VEC_PUSH(b->c, step->operands, operands[i]);
    VEC_PUSH(b->c, *b->block, step);
    return step;
}

#define STEP(b, kind, t, lanes, ...)                                                               \
    add_step(b, STEP_##kind, t, lanes, (Step *[]){__VA_ARGS__},                                    \
             sizeof((Step *[]){__VA_ARGS__}) / sizeof(Step *))
#define EFFECT(b, kind, ...) STEP(b, kind, DT_BOOL, 0, __VA_ARGS__)

static inline Step *leaf(Bench *b, StepKind kind, DType t, int lanes) {
    return add_step(b, kind, t, lanes, NULL, 0);
}

static inline Step *numbered(Step *step, int64_t number) {
    step->number = number;
    return step;
}

static inline Step *constant(Bench *b, DType t, int lanes, Scalar value) {
    Step *step = leaf(b, STEP_CONST, t, lanes);
    step->constant = value;
    return step;
}

static inline Step *integer(Bench *b, int64_t n) {
    return constant(b, DT_I64, 1, (Scalar){.i = n});
}

static inline Step *apply(Bench *b, Op op, Step *const *operands) {
    const Step *last = operands[op_info[op].arity - 1];
    DType t = op_info[op].gives_bool ? DT_BOOL : last->dtype;
    Step *step = add_step(b, STEP_OP, t, last->lanes, operands, op_info[op].arity);
    step->op = op;
    return step;
}

#define OP(b, op, ...) apply(b, OP_##op, (Step *[3]){__VA_ARGS__})

static inline Step *element_at(Bench *b, Step *address, DType t, Step *index) {
    return numbered(STEP(b, OFFSET, DT_PTR, 1, address, index), dtype_bytes(t));
}

static inline Step *load(Bench *b, Step *address, DType t, int lanes) {
    return numbered(STEP(b, LOAD, t, lanes, address, NULL), 1);
}

static inline Step *store(Bench *b, Step *address, Step *x) {
    return numbered(EFFECT(b, STORE, address, NULL, x), 1);
}

static inline Step *add_param(Bench *b, DType t, int lanes) {
    VEC_PUSH(b->c, b->routine->params, new_step(b, STEP_PARAM, t, lanes));
    return VEC_LAST(b->routine->params);
}

static inline Routine *begin_routine(Bench *b, RoutineKind kind) {
    b->routine = NEW(b->c, Routine);
    *b->routine =
        (Routine){.kind = kind, .name = string_format(b->c, "routine%d", b->module.routines.count)};
    b->block = &b->routine->body;
    if (kind != ROUTINE_HOST) {
        VEC_PUSH(b->c, b->module.routines, b->routine);
        return b->routine;
    }
    for (int i = 0; i < 3; i++) add_param(b, DT_PTR, 1);
    return b->module.host = b->routine;
}

// Gives the position by which to run it.
static inline int begin_case(Bench *b) {
    begin_routine(b, ROUTINE_HELPER);
    for (int i = 0; i < BUFFERS; i++) b->buffers[i] = add_param(b, DT_PTR, 1);
    b->number = add_param(b, DT_I64, 1);
    return b->module.routines.count - 1;
}

// Steps go into the loop's body from here on.
static inline Step *begin_for(Bench *b, Step *start, Step *end, Step *stride) {
    Step *loop = STEP(b, FOR, DT_I64, 1, start, end, stride);
    b->block = &loop->bodies[0];
    return loop;
}

static inline Step *host_argument(Bench *b, DType t, int index) {
    return load(b, element_at(b, b->routine->params.items[1], DT_I64, integer(b, index)), t, 1);
}

static inline void add_dispatching_host(Bench *b) {
    Routine *host = begin_routine(b, ROUTINE_HOST);
    Step *arguments[BUFFERS + 2];
    for (int i = 0; i < BUFFERS + 2; i++)
        arguments[i] = host_argument(b, i < BUFFERS ? DT_PTR : DT_I64, i);
    VEC_EACH (routine, b->module.routines) {
        b->block = &host->body;
        b->block = EFFECT(b, IF, OP(b, EQ, arguments[BUFFERS + 1], integer(b, routine_at)))->bodies;
        Step *call = add_step(b, STEP_CALL, DT_I64, 1, arguments, BUFFERS + 1);
        call->routine = routine;
        store(b, host->params.items[2], call);
    }
}

static inline void unload_program(void *program) { cpu_unload(program); }

static inline void compile_bench(Bench *b) {
    if (!b->module.host) add_dispatching_host(b);
    CpuCode *code = cpu_compile(b->c, &b->module, b->target, "bench", 2);
    code->target = cpu_target(b->c, NULL); // See as_if_avx512.
    b->program = cpu_load(b->c, code);
    compiler_defer(b->c, unload_program, b->program);
}

// Gives the routine's status.
static inline int64_t run_case(const Bench *b, int position, void *const *buffers, int64_t number) {
    Scalar arguments[BUFFERS + 2] = {[BUFFERS] = {.i = number}, {.i = position}},
                               status = {.i = -1};
    for (int i = 0; i < BUFFERS; i++) arguments[i].p = buffers[i];
    if (cpu_entry(b->program)(NULL, arguments, &status)) cr_assert_fail("the host routine failed");
    return status.i;
}

typedef struct {
    void (*body)(Bench *b);
    Bench bench;
} Trial;

static inline void run_trial(void *data) { ((Trial *)data)->body(&((Trial *)data)->bench); }

// Runs `body` on a new bench, and gives the errors that it raised, or NULL.
static inline char *try_bench(const CpuTarget *target, void (*body)(Bench *b)) {
    Trial trial = {body, {.c = compiler_new(), .target = target}};
    cr_assert_not_null(trial.bench.c);
    char *errors =
        compiler_try(trial.bench.c, run_trial, &trial) ? NULL : strdup(diag_report(trial.bench.c));
    compiler_free(trial.bench.c);
    return errors;
}

static inline void on_target(const CpuTarget *target, void (*body)(Bench *b)) {
    char *errors = try_bench(target, body);
    cr_assert_null(errors, "for %s: %s", target ? target->name : "no target", errors);
}

typedef struct {
    Compiler *c;
    void (*body)(Bench *b);
    bool only_runnable;
} Sweep;

// Takes the back end's AVX-512 paths, and has LLVM express them in the instructions of `native`.
static inline const CpuTarget *as_if_avx512(Compiler *c, const CpuTarget *native) {
    CpuTarget *target = compiler_copy(c, native, sizeof *native);
    target->name = "emulated-x86-64-v4";
    target->isa = ISA_AVX512;
    target->machine.vector_bytes = 64;
    target->divides_quickly = true;
    return target;
}

static inline void sweep_levels(void *data) {
    static const char *const names[] = {"aarch64", "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};
    const Sweep *sweep = data;
    const CpuTarget *native = cpu_target(sweep->c, NULL);
    for (int i = 0; i < COUNT_OF(names); i++) {
        const CpuTarget *target = cpu_target(sweep->c, names[i]);
        bool runs = strcmp(target->triple, native->triple) == 0 && target->isa <= native->isa;
        if (runs || !sweep->only_runnable) on_target(target, sweep->body);
    }
    if (sweep->only_runnable && native->isa == ISA_AVX2)
        on_target(as_if_avx512(sweep->c, native), sweep->body);
}

static inline void on_levels(void (*body)(Bench *b), bool only_runnable) {
    Sweep sweep = {compiler_new(), body, only_runnable};
    cr_assert(compiler_try(sweep.c, sweep_levels, &sweep), "%s", diag_report(sweep.c));
    compiler_free(sweep.c);
}

static inline void on_runnable_levels(void (*body)(Bench *b)) { on_levels(body, true); }

// A case that applies `op` to the elements of the first buffers, into the last. If `fixed` is not
// NULL, that is the second operand.
static inline int add_op_case(Bench *b, Op op, DType t, int lanes, const Scalar *fixed) {
    int position = begin_case(b);
    Step *index = begin_for(b, integer(b, 0), b->number, integer(b, lanes)), *operands[3];
    for (int i = 0; i < op_info[op].arity; i++) {
        DType own = op == OP_SELECT && i == 0 ? DT_BOOL : t;
        operands[i] = fixed && i == 1
                          ? constant(b, t, lanes, *fixed)
                          : load(b, element_at(b, b->buffers[i], own, index), own, lanes);
    }
    Step *result = apply(b, op, operands);
    store(b, element_at(b, b->buffers[BUFFERS - 1], result->dtype, index), result);
    return position;
}

static inline int add_cast_case(Bench *b, DType from, DType to, int lanes) {
    int position = begin_case(b);
    Step *index = begin_for(b, integer(b, 0), b->number, integer(b, lanes));
    Step *x = load(b, element_at(b, b->buffers[0], from, index), from, lanes);
    store(b, element_at(b, b->buffers[BUFFERS - 1], to, index), STEP(b, CAST, to, lanes, x));
    return position;
}

static inline uint64_t next_random(uint64_t *state) {
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return (*state ^ *state >> 32) * UINT64_C(0x9e3779b97f4a7c15) ^ *state >> 40;
}

// Bit for bit, but any NaN is as good as another.
static inline bool is_same(DType t, Scalar x, Scalar y) {
    return x.i == y.i || (dtype_is_float(t) && isnan(x.f) && isnan(y.f));
}

#endif

// The steps that move lanes and steer control, and the three kinds of routine.
#include "cpu_harness.h"

#include "runtime/call.h"

static const int lane_counts[] = {1, 2, 8, 32, MOST_LANES};

static void check_masks(Bench *b) {
    for (int i = 0; i < COUNT_OF(lane_counts); i++) {
        int lanes = lane_counts[i];
        begin_case(b);
        // Comparisons of different widths give masks that are laid out differently.
        Step *from =
            OP(b, LE, STEP(b, SPLAT, DT_I64, lanes, b->number), leaf(b, STEP_IOTA, DT_I64, lanes));
        Step *mask = OP(b, AND, from, load(b, b->buffers[2], DT_BOOL, lanes));
        store(b, b->buffers[0], STEP(b, ANY, DT_BOOL, 1, mask));
        store(b, b->buffers[1], STEP(b, FIRST, DT_I64, 1, mask));
    }
    compile_bench(b);
    bool odd[MOST_LANES], any;
    for (int i = 0; i < MOST_LANES; i++) odd[i] = i % 2;
    for (int i = 0; i < COUNT_OF(lane_counts); i++)
        for (int64_t from = 0, first; from <= lane_counts[i]; from++) {
            run_case(b, i, (void *[BUFFERS]){&any, &first, odd}, from);
            cr_expect_eq(any, (from | 1) < lane_counts[i]);
            if (any) cr_expect_eq(first, from | 1);
        }
}

Test(cpu_steps, any_and_first) { on_runnable_levels(check_masks); }

static void check_shuffle(Bench *b, int lanes, int picked) {
    uint64_t state = lanes;
    int *picks = NEW_ARRAY(b->c, int, picked);
    for (int i = 0; i < picked; i++) picks[i] = (int)(next_random(&state) % (2 * lanes));
    b->module = (KernelModule){0};
    begin_case(b);
    Step *x = leaf(b, STEP_IOTA, DT_I32, lanes);
    Step *y = OP(b, ADD, x, STEP(b, SPLAT, DT_I32, lanes, STEP(b, CAST, DT_I32, 1, b->number)));
    Step *mixed = STEP(b, SHUFFLE, DT_I32, picked, x, y);
    mixed->data = picks;
    store(b, b->buffers[0], mixed);
    store(b, b->buffers[1], STEP(b, LANE, DT_I32, 1, y, integer(b, lanes / 2)));
    store(b, b->buffers[2], STEP(b, LANE, DT_I32, 1, y, OP(b, SUB, b->number, integer(b, 1))));
    compile_bench(b);
    int out[MOST_LANES], middle, last;
    run_case(b, 0, (void *[BUFFERS]){out, &middle, &last}, lanes);
    cr_expect_arr_eq(out, picks, picked * sizeof(int));
    cr_expect_eq(middle, lanes + lanes / 2);
    cr_expect_eq(last, 2 * lanes - 1);
}

static void check_shuffles(Bench *b) {
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) check_shuffle(b, lane_counts[i], lane_counts[j]);
}

Test(cpu_steps, shuffles_and_lanes) { on_runnable_levels(check_shuffles); }

static Step *variable(Bench *b, Step *initial) {
    Step *declared = leaf(b, STEP_VAR, initial->dtype, initial->lanes);
    EFFECT(b, SET, declared, initial);
    return declared;
}

static Step *get(Bench *b, Step *declared) {
    return STEP(b, GET, declared->dtype, declared->lanes, declared);
}

// Lane i counts the halvings that take i to zero, in a loop that ends when no lane is live.
static void check_varying_loop(Bench *b) {
    enum { LANES = 16 };
    begin_case(b);
    Step *zero = constant(b, DT_I64, LANES, (Scalar){0}),
         *one = constant(b, DT_I64, LANES, (Scalar){.i = 1});
    Step *rest = variable(b, leaf(b, STEP_IOTA, DT_I64, LANES)), *count = variable(b, zero);
    Step *live = variable(b, OP(b, NE, get(b, rest), zero));
    begin_for(b, integer(b, 0), integer(b, INT64_MAX), integer(b, 1));
    EFFECT(b, BREAK, OP(b, NOT, STEP(b, ANY, DT_BOOL, 1, get(b, live))));
    EFFECT(b, SET, count, OP(b, ADD, get(b, count), OP(b, SELECT, get(b, live), one, zero)));
    EFFECT(b, SET, rest, OP(b, SHR, get(b, rest), one));
    EFFECT(b, SET, live, OP(b, NE, get(b, rest), zero));
    b->block = &b->routine->body;
    store(b, b->buffers[0], get(b, count));
    compile_bench(b);
    int64_t counts[LANES], expected[LANES] = {0, 1, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4};
    run_case(b, 0, (void *[BUFFERS]){counts}, 0);
    cr_expect_arr_eq(counts, expected, sizeof counts);
}

Test(cpu_steps, varying_loop) { on_runnable_levels(check_varying_loop); }

// Counts the turns of a loop with a given step, and returns 7 from inside it at the index 100.
static void check_loop_bounds(Bench *b) {
    begin_case(b);
    Step *index = begin_for(b, load(b, b->buffers[0], DT_I64, 1), load(b, b->buffers[1], DT_I64, 1),
                            b->number);
    Step *choice = EFFECT(b, IF, OP(b, EQ, index, integer(b, 100)));
    choice->flag = true;
    b->block = &choice->bodies[0];
    leaf(b, STEP_RETURN, DT_BOOL, 0)->number = 7;
    b->block = &choice->bodies[1];
    store(b, b->buffers[2], OP(b, ADD, load(b, b->buffers[2], DT_I64, 1), integer(b, 1)));
    compile_bench(b);
    static const struct {
        int64_t start, end, step, turns, status;
    } loops[] = {{0, 0, 1, 0, 0},
                 {5, -5, 1, 0, 0},
                 {-3, 4, 3, 3, 0},
                 {0, 200, 10, 10, 7},
                 {1, INT64_MAX, INT64_MAX - 5, 2, 0}};
    for (int i = 0; i < COUNT_OF(loops); i++) {
        int64_t start = loops[i].start, end = loops[i].end, turns = 0;
        cr_expect_eq(run_case(b, 0, (void *[BUFFERS]){&start, &end, &turns}, loops[i].step),
                     loops[i].status);
        cr_expect_eq(turns, loops[i].turns);
    }
}

Test(cpu_steps, loop_bounds_and_return) { on_runnable_levels(check_loop_bounds); }

// The kernel sets out[task] = task * scale + bump, where bump is a captured bool.
static Routine *add_ramp_kernel(Bench *b) {
    Routine *kernel = begin_routine(b, ROUTINE_KERNEL);
    add_param(b, DT_PTR, 1);
    Step *begin = add_param(b, DT_I64, 1), *end = add_param(b, DT_I64, 1),
         *out = add_param(b, DT_PTR, 1);
    Step *scale = add_param(b, DT_BF16, 1), *bump = add_param(b, DT_BOOL, 1);
    Step *task = begin_for(b, begin, end, integer(b, 1));
    Step *product = OP(b, MUL, STEP(b, CAST, DT_F32, 1, task), STEP(b, CAST, DT_F32, 1, scale));
    store(b, element_at(b, out, DT_F32, task), OP(b, ADD, product, STEP(b, CAST, DT_F32, 1, bump)));
    return kernel;
}

static void check_launch(Bench *b) {
    enum { TASKS = 1000 };
    Routine *kernel = add_ramp_kernel(b), *host = begin_routine(b, ROUTINE_HOST);
    Step *worker = host->params.items[0],
         *scale = STEP(b, CAST, DT_BF16, 1, host_argument(b, DT_F64, 1));
    Step *threads = STEP(b, RUNTIME, DT_I64, 1, worker);
    threads->name = "td_rt_threads";
    Step *status = STEP(b, LAUNCH, DT_I64, 1, worker, integer(b, TASKS), integer(b, 100000),
                        host_argument(b, DT_PTR, 0), scale, OP(b, LT, integer(b, 0), threads));
    status->routine = kernel;
    store(b, host->params.items[2], status);
    compile_bench(b);

    float out[TASKS] = {0};
    Scalar arguments[] = {{.p = out}, {.f = 0.5}}, result = {.i = -1};
    Call call = {0};
    Worker *caller = td_call_begin(&call);
    cr_assert_not_null(caller);
    cr_expect_eq(cpu_entry(b->program)(caller, arguments, &result), 0);
    td_call_end(caller);
    cr_expect_eq(result.i, 0);
    for (int i = 0; i < TASKS; i++) cr_expect_eq(out[i], i * 0.5 + 1);
}

Test(cpu_steps, launch_passes_captures) { on_runnable_levels(check_launch); }

static void check_long_host(Bench *b) {
    enum { TURNS = 3000 };
    Routine *host = begin_routine(b, ROUTINE_HOST);
    Step *total = variable(b, constant(b, DT_F64, 1, (Scalar){.f = 0})),
         *x = host_argument(b, DT_F64, 0);
    for (int i = 0; i < TURNS; i++) {
        begin_for(b, integer(b, 0), integer(b, 2), integer(b, 1));
        EFFECT(b, SET, total, OP(b, ADD, get(b, total), x));
        b->block = &host->body;
    }
    store(b, host->params.items[2], OP(b, SIN, get(b, total)));
    compile_bench(b);
    Scalar argument = {.f = 0.25}, result;
    cr_expect_eq(cpu_entry(b->program)(NULL, &argument, &result), 0);
    cr_expect_float_eq(result.f, sin(TURNS * 0.5), 1e-15);
}

Test(cpu_steps, long_host) { on_runnable_levels(check_long_host); }

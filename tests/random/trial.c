// A child process does the work and keeps its outcome in shared memory, so the parent can say what
// was under way when it crashed.
//
// An element is right if it is within SLACK times the furthest that jittered evaluations move it
// (see tests/evaluator/jitter.h). Those run only while some element is still out of bounds, and an
// element that they never move must match to the last bit, the sign of a zero apart.
#include "trial.h"

#include "driver/driver.h"
#include "inputs.h"
#include "runtime/move.h"
#include "sketch.h"
#include "tests/evaluator/evaluate.h"
#include "transform/passes.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    STEP_LIMIT = 60000000,
    MAX_JITTERS = 64,
    SLACK = 4,
    CPU_SECONDS = 120,
    WALL_SECONDS = 600,
    MAX_RESULTS = 256,
    MANY_THREADS = 64,
};

#define VERDICT_AS_TEXT(tag, text) text,
const char *const verdict_texts[] = {VERDICTS(VERDICT_AS_TEXT)};

typedef struct {
    Outcome *outcome;
    Inputs inputs;
    Module *reference;
    Entry entry;
    Array *arguments;
    Evaluation expected;
    int result_count, jitters;
    bool places_move;            // Rounding has sent some write elsewhere.
    double *spread[MAX_RESULTS]; // By the function's result, then by element.
} Trial;

// A call's results and `inout` arguments, and for each its position among the function's results.
typedef struct {
    const Tensor *tensors[MAX_RESULTS];
    int positions[MAX_RESULTS];
    int count;
} Leaves;

static _Noreturn PRINTF_LIKE(3, 4) void conclude(Trial *t, Verdict verdict, const char *format,
                                                 ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(t->outcome->detail, sizeof t->outcome->detail, format, values);
    va_end(values);
    t->outcome->verdict = verdict;
    _exit(0);
}

static PRINTF_LIKE(2, 3) void begin_stage(Trial *t, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(t->outcome->stage, sizeof t->outcome->stage, format, values);
    va_end(values);
}

static Module *load(Trial *t, const char *text, DeviceKind device) {
    Module *module = module_from_text("random.td", text, strlen(text), device);
    if (!module || !module_function(module, "main"))
        conclude(t, VERDICT_REJECTED, "%s", td_last_error());
    return module;
}

// The evaluator.

static Array widened(Compiler *c, const Tensor *tensor) {
    Array array = {.dtype = tensor->dtype, .rank = tensor->rank};
    memcpy(array.sizes, tensor->sizes, sizeof array.sizes);
    array.elements = NEW_ARRAY(c, Scalar, array_count(&array) + 1);
    for (int64_t i = 0, count = array_count(&array); i < count; i++)
        array.elements[i] = td_element_load(tensor->dtype, tensor->data, i);
    return array;
}

static void evaluate_plainly(void *data) {
    Trial *t = data;
    Compiler *c = t->reference->c;
    const Signature *signature = module_function(t->reference, "main");
    if (signature->parameters.count != t->inputs.count)
        conclude(t, VERDICT_REJECTED, "each parameter needs an `# input:` comment");
    Tree *outlines[MAX_INPUTS];
    for (int i = 0; i < t->inputs.count; i++) {
        const Tensor *tensor = &t->inputs.arguments[i]->tensor;
        outlines[i] = NEW(c, Tree);
        *outlines[i] = (Tree){.kind = TREE_TENSOR, .dtype = tensor->dtype, .rank = tensor->rank};
    }
    t->entry = elaborate_entry(t->reference->program, signature, outlines, DEVICE_CPU);
    // The evaluator adds to tallies one element at a time, and so judges how they are settled.
    t->entry.function = differentiate(t->entry.function);
    t->result_count = t->entry.function->body->yields.count;
    t->arguments = NEW_ARRAY(c, Array, t->entry.function->body->params.count + 1);
    for (int i = 0; i < t->inputs.count; i++) {
        Array *next = &t->arguments[outlines[i]->position];
        const Tensor *tensor = &t->inputs.arguments[i]->tensor;
        for (int axis = 0; axis < tensor->rank; axis++)
            *next++ = widened(c, &(Tensor){.dtype = DT_I64, .data = (void *)&tensor->sizes[axis]});
        *next = widened(c, tensor);
    }
    t->expected = ir_evaluate(t->entry.function, t->arguments, STEP_LIMIT);
    for (int i = 0; t->expected.results && i < t->result_count; i++)
        t->spread[i] = NEW_ARRAY(c, double, array_count(&t->expected.results[i]) + 1);
}

// Infinite where only one is NaN.
static double distance(DType dtype, Scalar x, Scalar y) {
    if (!dtype_is_float(dtype)) {
        bool is_less = dtype == DT_U64 ? (uint64_t)x.i < (uint64_t)y.i : x.i < y.i;
        return (double)(is_less ? (uint64_t)y.i - (uint64_t)x.i : (uint64_t)x.i - (uint64_t)y.i);
    }
    if (isnan(x.f) || isnan(y.f)) return isnan(x.f) && isnan(y.f) ? 0 : INFINITY;
    return x.f == y.f ? 0 : fabs(x.f - y.f);
}

static bool same_sizes(const int64_t *a, const int64_t *b, int rank) {
    return !memcmp(a, b, sizeof(*a) * (size_t)rank);
}

static void evaluate_jittered(void *data) {
    Trial *t = data;
    Evaluation moved =
        ir_evaluate_jittered(t->entry.function, t->arguments, STEP_LIMIT, (uint64_t)++t->jitters);
    if (moved.gave_up || !moved.results != !t->expected.results)
        conclude(t, VERDICT_UNDECIDED, "rounding decides whether it fails");
    t->places_move |= moved.places != t->expected.places;
    for (int i = 0; moved.results && i < t->result_count; i++) {
        const Array *plain = &t->expected.results[i], *other = &moved.results[i];
        if (!same_sizes(plain->sizes, other->sizes, plain->rank))
            conclude(t, VERDICT_UNDECIDED, "rounding decides a size");
        for (int64_t at = 0, count = array_count(plain); at < count; at++) {
            Scalar x = other->elements[at];
            if (dtype_is_half(plain->dtype)) x = td_element_convert(x, DT_F64, plain->dtype);
            t->spread[i][at] =
                fmax(t->spread[i][at], distance(plain->dtype, plain->elements[at], x));
        }
    }
}

// Widens the tolerances by one more evaluation, unless there have been enough.
static bool jitter_again(Trial *t) {
    if (t->jitters == MAX_JITTERS) return false;
    if (!module_try(t->reference, evaluate_jittered, t))
        conclude(t, VERDICT_REJECTED, "%s", td_last_error());
    return true;
}

// By how much the program found its two derivatives to differ, or 0 if it did not.
static double derivative_gap(const Evaluation *evaluation) {
    const char *at = evaluation->message ? strstr(evaluation->message, DERIVATIVES_DISAGREE) : NULL;
    return at ? strtod(at + strlen(DERIVATIVES_DISAGREE), NULL) : 0;
}

// A wrong rule leaves the same gap however floats round. Huge terms that cancel do not.
static void judge_derivative_gap(void *data) {
    Trial *t = data;
    double gap = derivative_gap(&t->expected);
    for (uint64_t seed = 1; seed <= MAX_JITTERS; seed++) {
        Evaluation moved = ir_evaluate_jittered(t->entry.function, t->arguments, STEP_LIMIT, seed);
        if (SLACK * fabs(derivative_gap(&moved) - gap) > fabs(gap))
            conclude(t, VERDICT_UNDECIDED, "rounding decides whether the derivatives agree");
    }
    conclude(t, VERDICT_WRONG, DERIVATIVES_DISAGREE "%g", gap);
}

// Comparing.

static void find_leaves(const Datum *datum, const Tree *outline, Leaves *leaves) {
    if (datum->kind == DATUM_TENSOR) {
        leaves->positions[leaves->count] = outline->position;
        leaves->tensors[leaves->count++] = &datum->tensor;
    }
    for (int i = 0; i < datum->count; i++)
        find_leaves(datum->children[i], outline->children.items[i], leaves);
}

static const char *shown(Trial *t, DType dtype, Scalar x) {
    char *text = NEW_ARRAY(t->reference->c, char, 32);
    if (dtype_is_float(dtype))
        snprintf(text, 32, "%.*g", dtype == DT_F64 ? 17 : 9, x.f);
    else
        snprintf(text, 32, dtype == DT_U64 ? "%" PRIu64 : "%" PRId64, x.i);
    return text;
}

static void compare_leaf(Trial *t, int leaf, const Tensor *got, int position) {
    const Array *want = &t->expected.results[position];
    if (got->dtype != want->dtype || got->rank != want->rank ||
        !same_sizes(got->sizes, want->sizes, want->rank)) {
        while (jitter_again(t)) continue;
        conclude(t, VERDICT_WRONG, "result %d has the wrong type, %s", leaf,
                 td_tensor_type(got).text);
    }
    const double *spread = t->spread[position];
    for (int64_t at = 0, count = array_count(want); at < count; at++) {
        Scalar x = td_element_load(got->dtype, got->data, at);
        while (distance(got->dtype, x, want->elements[at]) > SLACK * spread[at]) {
            if (jitter_again(t)) continue;
            // A write may have more places to land than there are evaluations.
            if (t->places_move) conclude(t, VERDICT_UNDECIDED, "rounding decides where it writes");
            conclude(t, VERDICT_WRONG,
                     "element %" PRId64 " of result %d (%s) is %s, not %s within %g", at, leaf,
                     td_tensor_type(got).text, shown(t, got->dtype, x),
                     shown(t, got->dtype, want->elements[at]), SLACK * spread[at]);
        }
    }
}

// Which NaN an operation gives is left to the instruction that it happens to use.
static void compare_bits(Trial *t, int leaf, const Tensor *one, const Tensor *two) {
    if (!td_tensor_same_type(one, two))
        conclude(t, VERDICT_UNREPEATABLE, "result %d changes its type", leaf);
    for (int64_t at = 0, count = td_tensor_count(one); at < count; at++) {
        Scalar x = td_element_load(one->dtype, one->data, at);
        Scalar y = td_element_load(two->dtype, two->data, at);
        if (x.i != y.i && !(dtype_is_float(one->dtype) && isnan(x.f) && isnan(y.f)))
            conclude(t, VERDICT_UNREPEATABLE, "element %" PRId64 " of result %d is %s, then %s", at,
                     leaf, shown(t, one->dtype, x), shown(t, one->dtype, y));
    }
}

static Datum *moved(Trial *t, const Datum *datum, int gpu) {
    Datum *there = td_datum_move(datum, gpu, false);
    if (!there) conclude(t, VERDICT_CRASHED, "%s", td_last_error());
    return there;
}

// No leaves if the call fails, as it should.
static Leaves call_on(Trial *t, const Executable *executable, int threads) {
    td_set_threads(threads);
    Call call = {0};
    Inputs inputs = t->inputs;
    for (int i = 0; i < inputs.count; i++) {
        const Datum *x = inputs.arguments[i];
        if (t->entry.final_values[i])
            inputs.arguments[i] = td_datum_copy(x, td_device_gpu(x->device));
    }
    Datum *result = executable_call(executable, inputs.arguments, &call);
    if (!result && td_failure(TD_OK) == TD_ERROR_DEVICE)
        conclude(t, VERDICT_CRASHED, "%s", td_last_error());
    if (!result != !t->expected.results) {
        const char *error = result ? t->expected.message : strdup(td_last_error());
        while (jitter_again(t)) continue;
        conclude(t, result ? VERDICT_MISSES_FAILURE : VERDICT_FAILS_WRONGLY, "%s", error);
    }
    Leaves leaves = {0};
    if (result) find_leaves(moved(t, result, ON_CPU), t->entry.result, &leaves);
    for (int i = 0; result && i < inputs.count; i++)
        if (t->entry.final_values[i])
            find_leaves(moved(t, inputs.arguments[i], ON_CPU), t->entry.final_values[i], &leaves);
    return leaves;
}

static const Executable *compile_for(Trial *t, Module *module, bool specialise, int threads) {
    begin_stage(t, "compiling %s code", specialise ? "specialised" : "dynamic");
    Request request = {.function = module_function(module, "main"),
                       .arguments = t->inputs.arguments,
                       .specialise = specialise,
                       .cpu = t->inputs.cpu[0] ? t->inputs.cpu : NULL,
                       .machine = t->inputs.machine.vector_bytes ? &t->inputs.machine : NULL};
    td_set_threads(threads);
    const Executable *executable = module_compile(module, &request);
    if (!executable) conclude(t, VERDICT_REJECTED, "%s", td_last_error());
    return executable;
}

static void try_compiled(Trial *t, Module *module, bool specialise) {
    const char *mode = specialise ? "specialised" : "dynamic";
    const Executable *executable = compile_for(t, module, specialise, 1);
    begin_stage(t, "running %s code on 1 thread", mode);
    Leaves one = call_on(t, executable, 1);
    for (int i = 0; i < one.count; i++) compare_leaf(t, i, one.tensors[i], one.positions[i]);

    // Tiles are cut to suit the number of threads at compile time, and many make the smallest.
    if (module->default_device == DEVICE_CPU)
        executable = compile_for(t, module, specialise, MANY_THREADS);
    begin_stage(t, "running %s code on 2 threads", mode);
    Leaves two = call_on(t, executable, 2);
    for (int i = 0; i < one.count; i++) compare_bits(t, i, one.tensors[i], two.tensors[i]);
}

static void move_inputs_to_gpu(Trial *t) {
    for (int i = 0; i < t->inputs.count; i++) {
        Datum **argument = &t->inputs.arguments[i];
        if ((*argument)->tensor.rank) *argument = moved(t, *argument, 0);
    }
}

static _Noreturn void run_child(Outcome *outcome, const char *program, const char *reference) {
    alarm(WALL_SECONDS);
    setrlimit(RLIMIT_CPU, &(struct rlimit){CPU_SECONDS, CPU_SECONDS});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setenv("TD_GUARD_PAGES", "1", 0);
    Trial t = {.outcome = outcome};
    const char *device = getenv("TD_RANDOM_DEVICE");
    bool on_gpu = device && strcmp(device, "cuda") == 0;
    begin_stage(&t, "checking");
    if (!inputs_make(program, &t.inputs))
        conclude(&t, VERDICT_REJECTED, "a comment at its head is malformed");
    t.reference = load(&t, reference, DEVICE_CPU);
    begin_stage(&t, "evaluating");
    if (!module_try(t.reference, evaluate_plainly, &t))
        conclude(&t, VERDICT_REJECTED, "%s", td_last_error());
    if (t.expected.gave_up) conclude(&t, VERDICT_UNDECIDED, "the evaluator ran out of steps");
    if (derivative_gap(&t.expected) != 0 && !module_try(t.reference, judge_derivative_gap, &t))
        conclude(&t, VERDICT_REJECTED, "%s", td_last_error());
    Module *module =
        program == reference ? t.reference : load(&t, program, on_gpu ? DEVICE_CUDA : DEVICE_CPU);
    if (on_gpu) move_inputs_to_gpu(&t);
    try_compiled(&t, module, true);
    try_compiled(&t, module, false);
    if (t.expected.results)
        conclude(&t, VERDICT_AGREES, "after %d jittered evaluations", t.jitters);
    conclude(&t, VERDICT_FAILS_ALIKE, "%s", t.expected.message);
}

Outcome trial_run(const char *program, const char *reference) {
    Outcome outcome = {.verdict = VERDICT_CRASHED, .stage = "starting a process"};
    Outcome *shared =
        mmap(NULL, sizeof outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) return outcome;
    *shared = outcome;
    pid_t child = fork();
    if (!child) run_child(shared, program, reference);
    int status = 0;
    if (child > 0 && waitpid(child, &status, 0) == child) outcome = *shared;
    if (WIFSIGNALED(status))
        snprintf(outcome.detail, sizeof outcome.detail, "%s", strsignal(WTERMSIG(status)));
    munmap(shared, sizeof outcome);
    return outcome;
}

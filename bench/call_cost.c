// The cost of a repeated small call through libtd.so: the median over batches, in nanoseconds.
// `make bench-calls` runs it. An operand sets the calls in a batch.
#include <td/jit.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BATCHES = 1001, SIZE = 16 };

static const char source[] = "fn axpy(a: f32[N], b: f32[N], c: f32[N]) -> f32[N] { a * b + c }\n"
                             "fn step(inout a: f32[N], b: f32[N], c: f32[N]) { a = a * b + c }\n";
static td_function *axpy, *step;
static float data[4][SIZE];
static td_value *whole[4], *shorter[3];

static void check(td_status status) {
    if (status == TD_OK) return;
    fprintf(stderr, "%s\n", td_last_error());
    exit(1);
}

static void wrap(td_value **values, int count, int64_t size) {
    for (int i = 0; i < count; i++)
        check(td_tensor_wrap(data[i], TD_F32, 1, &size, NULL, td_cpu(), 0, &values[i]));
}

static void call_on(td_value **arguments) {
    td_value *result;
    check(td_call(axpy, arguments, 3, &result));
    td_value_release(result);
}

static void new_result(void) { call_on(whole); }
static void open_size(void) { call_on(shorter); }
static void into(void) { check(td_call_into(axpy, whole, 3, whole[3])); }
static void inout(void) { check(td_call(step, whole, 3, NULL)); }

static void wrapping_too(void) {
    td_value *arguments[3];
    wrap(arguments, 3, SIZE);
    call_on(arguments);
    for (int i = 0; i < 3; i++) td_value_release(arguments[i]);
}

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void measure(const char *name, void (*call)(void), long calls) {
    double times[BATCHES];
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = nanoseconds();
        for (long i = 0; i < calls; i++) call();
        times[batch] = (nanoseconds() - start) / (double)calls;
    }
    qsort(times, BATCHES, sizeof *times, compare);
    printf("%-44s %4.0f ns\n", name, times[BATCHES / 2]);
}

int main(int argc, char **argv) {
    long calls = argc > 1 ? strtol(argv[1], NULL, 10) : 500;
    td_module *module;
    check(td_compile_string("calls.td", source, strlen(source), NULL, &module));
    check(td_module_find(module, "axpy", &axpy));
    check(td_module_find(module, "step", &step));
    wrap(whole, 4, SIZE);
    wrap(shorter, 3, SIZE - 1);
    measure("td_call, and releasing the result", new_result, calls);
    measure("the same, once the size has changed", open_size, calls);
    measure("the same, wrapping three tensors each time", wrapping_too, calls);
    measure("td_call_into", into, calls);
    measure("td_call with an `inout` argument", inout, calls);
    for (int i = 0; i < 4; i++) td_value_release(whole[i]);
    for (int i = 0; i < 3; i++) td_value_release(shorter[i]);
    td_module_free(module);
    return 0;
}

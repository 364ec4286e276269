// What a host can do and the command line cannot: calling twice, sharing memory, using threads.
#include "driver/driver.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <string.h>

static Module *module;
static Executable *executable;

static void clean_up(void) {
    executable_free(executable);
    module_free(module);
}

TestSuite(driver, .fini = clean_up, .timeout = 120);

static void compile(const char *text, Datum *const *arguments, bool specialise) {
    module = module_from_text("a.td", text, strlen(text), DEVICE_CPU);
    cr_assert_not_null(module, "%s", td_last_error());
    Request request = {module_function(module, "f"), .arguments = arguments,
                       .specialise = specialise};
    executable = module_compile(module, &request);
    cr_assert_not_null(executable, "%s", td_last_error());
}

static Datum vector(float *data, int64_t size) {
    return (Datum){.tensor = {.dtype = DT_F32, .rank = 1, .sizes = {size}, .data = data}};
}

// The first element of the result, or -1 after a failure.
static float call(Datum *a, Datum *b) {
    Datum *result = executable_call(executable, (Datum *[]){a, b}, &(Call){0});
    float first = result ? *(float *)result->tensor.data : -1;
    td_datum_free(result);
    return first;
}

Test(driver, dynamic_code_serves_any_size_and_survives_a_failure) {
    compile("fn f(x: f32[N]) { sum(x) + x[2] }", NULL, false);
    float data[] = {1, 2, 3, 4};
    Datum four = vector(data, 4), three = vector(data, 3), two = vector(data, 2);
    cr_assert_eq(call(&four, NULL), 13);
    cr_assert_eq(call(&two, NULL), -1);
    cr_assert(strstr(td_last_error(), "a.td:1:"));
    cr_assert_eq(call(&three, NULL), 9);
}

Test(driver, specialised_code_refuses_other_sizes_and_types) {
    float data[] = {1, 2, 3, 4};
    Datum x = vector(data, 4);
    compile("fn f(x: f32[N]) { sum(x) }", (Datum *[]){&x}, true);
    cr_assert_eq(call(&x, NULL), 10);
    x.tensor.sizes[0] = 3;
    cr_assert_eq(call(&x, NULL), -1);
    cr_assert(strstr(td_last_error(), "fixed at 4"));
    x.tensor.dtype = DT_I32;
    cr_assert_eq(call(&x, NULL), -1);
    cr_assert(strstr(td_last_error(), "`x` must be f32[N], but this is"));
}

Test(driver, inout_writes_the_hosts_memory_and_may_not_overlap) {
    compile("fn f(inout a: f32[N], b: f32[N]) { let old = a; a += b; old }", NULL, false);
    float data[] = {1, 2, 10, 20};
    Datum a = vector(data, 2), b = vector(data + 2, 2), between = vector(data + 1, 2);
    cr_assert_eq(call(&a, &b), 1);
    cr_assert_eq(call(&a, &b), 11);
    cr_assert_arr_eq(data, ((float[]){21, 42, 10, 20}), sizeof data);
    cr_assert_eq(call(&a, &between), -1);
    cr_assert(strstr(td_last_error(), "`a` is `inout`, but shares memory with `b`"));
}

Test(driver, inout_arguments_can_be_swapped) {
    compile("fn f(inout a: f32[N], inout b: f32[N]) { (a, b) = (b, a); a }", NULL, false);
    float data[] = {1, 2, 10, 20};
    Datum a = vector(data, 2), b = vector(data + 2, 2);
    cr_assert_eq(call(&a, &b), 10);
    cr_assert_arr_eq(data, ((float[]){10, 20, 1, 2}), sizeof data);
}

enum { LONG = 200000 };

static void *call_repeatedly(void *data) {
    Datum x = vector(data, LONG);
    for (int round = 0; round < 50; round++) {
        if (call(&x, NULL) != 2 * *(float *)data) return NULL;
    }
    return data;
}

Test(driver, threads_can_share_an_executable) {
    compile("fn f(x: f32[N]) { x + max(x) }", NULL, false);
    static float data[3][LONG] = {0};
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        data[i][0] = (float)i;
        pthread_create(&threads[i], NULL, call_repeatedly, data[i]);
    }
    for (int i = 0; i < 3; i++) {
        void *outcome;
        pthread_join(threads[i], &outcome);
        cr_expect_not_null(outcome);
    }
}

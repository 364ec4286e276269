// Runs one test, and then frees all that it made, so that any leak is the library's.
#include "tests/api/harness.h"

#include <stdio.h>
#include <unistd.h>

enum { MOST = 1000, SKIPPED = 77 };

static struct {
    const char *name;
    void (*run)(void);
} tests[MOST];
static td_value *values[MOST];
static td_module *modules[MOST];
static int test_count, value_count, module_count;

void add_test(const char *name, void (*run)(void)) {
    tests[test_count].name = name;
    tests[test_count++].run = run;
}

void skip(const char *why) {
    fputs(why, stderr);
    _exit(SKIPPED);
}

void check(bool holds, const char *condition, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: failed: %s\nlast error: %s\n", file, line, condition, td_last_error());
    _exit(1);
}

bool shows(const td_value *value, const char *text) {
    td_value *shown;
    OK(td_value_format(value, &shown));
    bool same = strcmp(td_string_text(shown), text) == 0;
    if (!same) fprintf(stderr, "the value is %s\n", td_string_text(shown));
    td_value_release(shown);
    return same;
}

td_value *keep(td_value *value) {
    CHECK(value_count < MOST);
    return values[value_count++] = value;
}

td_module *module_of(const char *source, const td_options *options) {
    OK(td_compile_string("test.td", source, strlen(source), options, &modules[module_count]));
    return modules[module_count++];
}

td_function *function_of(const char *source) {
    td_function *function;
    OK(td_module_find(module_of(source, NULL), "f", &function));
    return function;
}

#define MAKE(constructor, ...)                                                                     \
    td_value *made;                                                                                \
    OK(constructor(__VA_ARGS__, &made));                                                           \
    return keep(made)

td_value *view(const void *data, td_dtype dtype, int rank, const int64_t *shape,
               const int64_t *strides) {
    MAKE(td_tensor_wrap, data, dtype, rank, shape, strides, td_cpu(), 0);
}
td_value *vector(const float *data, int64_t size) { return view(data, TD_F32, 1, &size, NULL); }
td_value *integer(int64_t number) { MAKE(td_int_new, number); }
td_value *real(double number) { MAKE(td_float_new, number); }
td_value *string(const char *text) { MAKE(td_string_new, text); }
td_value *tuple(td_value *const *items, int count) { MAKE(td_tuple_new, items, count); }
td_value *list(td_value *const *items, int count) { MAKE(td_list_new, items, count); }
td_value *record(const char *const *fields, td_value *const *items, int count) {
    MAKE(td_struct_new, NULL, fields, items, count);
}
td_value *result_of(td_function *function, td_value *const *arguments, int count) {
    MAKE(td_call, function, arguments, count);
}

int main(int argc, char **argv) {
    int found = 0;
    while (argc == 2 && found < test_count && strcmp(tests[found].name, argv[1]) != 0) found++;
    CHECK(argc == 2 && found < test_count);
    alarm(120); // A test that hangs must not outlive the run.
    tests[found].run();
    while (module_count--) {
        td_module_free(modules[module_count]);
        modules[module_count] = NULL;
    }
    while (value_count--) {
        td_value_release(values[value_count]);
        values[value_count] = NULL;
    }
    return 0;
}

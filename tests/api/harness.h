// A plain host for the tests of the public API. Criterion cannot run under the thread sanitizer,
// and does not fail a test that leaks. `PROGRAM NAME` runs one test, and test_api.py runs them all.
#ifndef TD_TESTS_API_HARNESS_H
#define TD_TESTS_API_HARNESS_H

#include "runtime/include/td/jit.h"

#include <stdlib.h>
#include <string.h>

#define TEST(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void add_##name(void) { add_test(#name, name); }           \
    static void name(void)
void add_test(const char *name, void (*run)(void));
_Noreturn void skip(const char *why);

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == TD_OK)
#define FAILS(call, status, text) CHECK((call) == (status) && strstr(td_last_error(), text))
#define SHOWS(value, text) CHECK(shows(value, text))
void check(bool holds, const char *condition, const char *file, int line);
bool shows(const td_value *value, const char *text);

#define ARRAY(T, ...) ((T[]){__VA_ARGS__})
#define COUNTED(T, ...) ARRAY(T, __VA_ARGS__), (int)(sizeof(ARRAY(T, __VA_ARGS__)) / sizeof(T))
#define VALUES(...) COUNTED(td_value *, __VA_ARGS__)
#define SIZES(...) ARRAY(int64_t, __VA_ARGS__)

// Whatever these give is released when the test ends. Only the main thread may use them.
td_value *keep(td_value *value);
td_module *module_of(const char *source, const td_options *options);
td_function *function_of(const char *source); // The one called `f`.
td_value *view(const void *data, td_dtype dtype, int rank, const int64_t *shape,
               const int64_t *strides);
td_value *vector(const float *data, int64_t size);
td_value *integer(int64_t number);
td_value *real(double number);
td_value *string(const char *text);
td_value *tuple(td_value *const *items, int count);
td_value *list(td_value *const *items, int count);
td_value *record(const char *const *fields, td_value *const *items, int count);
td_value *result_of(td_function *function, td_value *const *arguments, int count);
#define FIELDS(...) ARRAY(const char *, __VA_ARGS__)

#endif

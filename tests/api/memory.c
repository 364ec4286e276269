// What calls allocate, what freeing gives back, and what happens when memory runs out.
#include "tests/api/harness.h"

#include <malloc.h>
#include <stdio.h>

static const char source[] =
    "struct S { a: f32[_], name: str }\n"
    "fn f(inout x: f32[N], s: S, k: f32) { x += 1\n (S(k * s.a / sum(exp(-x)), s.name), sum(x)) }";

// Makes its values afresh, and takes the slow ways: strides, `inout`, and fields out of order.
static td_status use(td_function *f) {
    static float data[8];
    td_value *v[6] = {0};
    td_status status = td_tensor_wrap(data, TD_F32, 1, SIZES(4), SIZES(2), td_cpu(), 0, &v[0]);
    if (!status)
        status = td_tensor_wrap(data + 1, TD_F32, 1, SIZES(4), SIZES(2), td_cpu(), 0, &v[3]);
    if (!status) status = td_string_new("name", &v[4]);
    if (!status) status = td_struct_new("S", FIELDS("name", "a"), VALUES(v[4], v[3]), &v[1]);
    if (!status) status = td_float_new(2, &v[2]);
    if (!status) status = td_call(f, v, 3, &v[5]);
    CHECK(!v[5] == (status != TD_OK));
    for (int i = 0; i < 6; i++) td_value_release(v[i]);
    return status;
}

#ifdef WATCHES_ALLOCATIONS
int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const volatile void *, size_t),
                                              void (*on_free)(const volatile void *));
static long mallocs;

static void on_malloc(const volatile void *address, size_t bytes) { mallocs += address && bytes; }

static void on_free(const volatile void *address) { (void)address; }

// This build is linked with --wrap, so that the runtime's requests to its heaps come here.
static long requests_until_failure = -1;

#define FAILING(name)                                                                              \
    void *__real_##name(void *heap, int64_t bytes);                                                \
    void *__wrap_##name(void *heap, int64_t bytes) {                                               \
        bool fails = requests_until_failure >= 0 && requests_until_failure-- == 0;                 \
        return fails ? NULL : __real_##name(heap, bytes);                                          \
    }
FAILING(td_heap_take)
FAILING(td_heap_alloc)

TEST(a_repeated_call_asks_the_system_for_nothing) {
    td_function *f = function_of(source);
    CHECK(__sanitizer_install_malloc_and_free_hooks(on_malloc, on_free));
    OK(use(f));
    CHECK(mallocs > 0);
    mallocs = 0;
    for (int i = 0; i < 1000; i++) OK(use(f));
    CHECK(mallocs == 0);
}

TEST(each_allocation_of_a_call_may_fail) {
    td_function *f = function_of(source);
    OK(use(f));
    long failures = 0;
    for (;; failures++) {
        requests_until_failure = failures;
        td_status status = use(f);
        if (requests_until_failure >= 0) break;
        FAILS(status, TD_ERROR_MEMORY, "out of memory");
    }
    requests_until_failure = -1;
    CHECK(failures > 20);
    OK(use(f));
}
#endif

static long executable_bytes(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    long total = 0;
    unsigned long low, high;
    char mode[5];
    while (fscanf(maps, "%lx-%lx %4s%*[^\n]", &low, &high, mode) == 3)
        total += mode[2] == 'x' ? (long)(high - low) : 0;
    fclose(maps);
    return total;
}

static long heap_bytes(void) {
    struct mallinfo2 info = mallinfo2();
    return (long)(info.uordblks + info.hblkhd);
}

TEST(freeing_a_module_frees_its_code_and_memory) {
    td_set_threads(1);
    long code = executable_bytes(), heap = 0;
    for (int round = 0; round < 20; round++) {
        td_module *module;
        OK(td_compile_string(NULL, source, strlen(source), NULL, &module));
        OK(use(td_module_function(module, 0)));
        CHECK(executable_bytes() > code);
        td_module_free(module);
        CHECK(executable_bytes() == code);
        if (round == 9) heap = heap_bytes();
    }
    CHECK(heap_bytes() - heap < 32 << 10); // Less than a tenth of one module.
}

TEST(a_repeated_fault_takes_no_more_memory) {
    td_function *f = function_of("fn f(x) { x + 1 }");
    td_value *text = string("a");
    long heap = 0;
    for (int round = 0; round < 1000; round++) {
        CHECK(td_call(f, VALUES(text), NULL) == TD_ERROR_COMPILE);
        if (round == 9) heap = heap_bytes();
    }
    CHECK(heap_bytes() - heap < 4 << 10);
}

// What calls allocate, what freeing gives back, and what happens when memory runs out.
#include "tests/api/harness.h"

#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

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

static long resident_bytes(void) {
    long pages = 0;
    FILE *status = fopen("/proc/self/statm", "r");
    CHECK(fscanf(status, "%*d %ld", &pages) == 1);
    fclose(status);
    return pages * getpagesize();
}

// The first tenth of the rounds warms up.
static void check_stays_flat(long rounds, void (*round)(void *data), void *data) {
#ifdef __SANITIZE_ADDRESS__
    skip("the sanitizer holds freed memory back");
#endif
    long resident = 0, heap = 0;
    for (long i = 0; i < rounds; i++) {
        if (i == rounds / 10) resident = resident_bytes(), heap = heap_bytes();
        round(data);
    }
    fprintf(stderr, "%ld rounds: %ld more bytes resident, %ld more allocated\n", rounds,
            resident_bytes() - resident, heap_bytes() - heap);
    CHECK(heap_bytes() - heap < 32 << 10 && resident_bytes() - resident < 4 << 20);
}

// Each is another program, so that nothing that LLVM keeps of one can serve the next.
static void compile_call_and_free(void *count) {
    char text[80];
    int length = sprintf(text, "fn f(x: f32[N]) { sum(exp(x) * %d.5) }", ++*(int *)count);
    td_module *module;
    td_value *x, *result;
    OK(td_compile_string(NULL, text, (size_t)length, NULL, &module));
    OK(td_tensor_wrap(ARRAY(float, 1, 2), TD_F32, 1, SIZES(2), NULL, td_cpu(), 0, &x));
    OK(td_call(td_module_function(module, 0), &x, 1, &result));
    td_module_free(module);
    td_value_release(x);
    td_value_release(result);
}

static void call_once(void *f) { OK(use(f)); }

TEST(memory_stays_flat_over_compilations) {
    check_stays_flat(getenv("TD_TEST_FULL") ? 2000 : 300, compile_call_and_free, &(int){0});
}

TEST(memory_stays_flat_over_a_million_calls) {
    check_stays_flat(1000000, call_once, function_of(source));
}

static void *compile_deep_programs(void *unused) {
    enum { DEPTH = 240 };
    static char text[20 * DEPTH];
    char *end = stpcpy(
        text, "import nn\nfn deep(x, n) { if n == 0 { x } else { deep(sin(x), n - 1) } }\n"
              "fn f(x: f32[N]) { let m = outer(x, x); sum(grad(|m| sum(nn.softmax(m @ m)))(m)) + ");
    for (int i = 0; i < DEPTH; i++) end = stpcpy(end, "abs(");
    end = stpcpy(end, "sort(deep(x, 200))[0]");
    for (int i = 0; i < DEPTH; i++) end = stpcpy(end, ")");
    end = stpcpy(end, " }");
    static const float data[300];
    td_module *module;
    td_function *f;
    td_value *x;
    OK(td_compile_string(NULL, text, (size_t)(end - text), NULL, &module));
    OK(td_module_find(module, "f", &f));
    OK(td_tensor_wrap(data, TD_F32, 1, SIZES(300), NULL, td_cpu(), 0, &x));
    OK(td_call(f, &x, 1, NULL));
    td_value_release(x);
    td_module_free(module);
    return unused;
}

TEST(a_thread_with_a_256_kb_stack_compiles_and_calls) {
#if defined(__SANITIZE_ADDRESS__)
    skip("the sanitizer cannot follow a change of stack");
#endif
    pthread_attr_t small;
    pthread_t thread;
    CHECK(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 256 << 10));
    CHECK(!pthread_create(&thread, &small, compile_deep_programs, NULL) &&
          !pthread_join(thread, NULL));
}

// Many threads, interrupts and forks.
#include "tests/api/harness.h"

#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 8, LARGE = 1 << 17 };

// LLVM is not instrumented, so the sanitizer misses the atomics that guard its lazy statics.
__attribute__((visibility("default"))) const char *__tsan_default_suppressions(void) {
    return "race:llvm::\n";
}

static const char doubling[] = "fn f(x: T[N], i: i64) { let y = x + x\n (y, y[i]) }";
static int32_t numbers[LARGE];
static td_function *function;

static void start_doubling(void) {
    for (int i = 0; i < LARGE; i++) numbers[i] = i;
    td_set_threads(3);
    function = function_of(doubling);
}

static void check_doubling(td_dtype dtype, int64_t size) {
    td_value *x, *i, *result;
    int64_t last;
    OK(td_tensor_wrap(numbers, dtype, 1, &size, NULL, td_cpu(), TD_READ_ONLY, &x));
    OK(td_int_new(size - 1, &i));
    OK(td_call(function, VALUES(x, i), &result));
    OK(td_value_int(td_tree_item(result, 1), &last));
    const int32_t *y = td_tensor_data(td_tree_item(result, 0));
    CHECK(last == 2 * (size - 1) && y[size / 2] == size / 2 * 2);
    td_value_release(result);
    td_value_release(i);
    td_value_release(x);
}

static void run_threads(void *(*work)(void *number)) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, work, &numbers[i]));
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_join(threads[i], NULL));
}

static td_value *common_x, *common_index;

// Half way, one thread compiles for another type while the rest go on.
static void *call_often(void *number) {
    int thread = *(int32_t *)number;
    for (int round = 0; round < 100; round++) {
        check_doubling(thread == 0 && round >= 50 ? TD_U32 : TD_I32,
                       round % 10 ? 1 + thread + round : LARGE);
        td_value *pair;
        OK(td_tuple_new(VALUES(common_x, common_index), &pair));
        td_status status = td_call(
            function, VALUES(td_tree_item(pair, 0), thread % 2 ? common_index : NULL), NULL);
        FAILS(status, thread % 2 ? TD_ERROR_RUN : TD_ERROR_ARGUMENT,
              thread % 2 ? "out of" : "missing");
        td_value_release(pair);
    }
    return NULL;
}

TEST(eight_threads_call_one_function_while_it_is_compiled) {
    start_doubling();
    common_x = view(numbers, TD_I32, 1, SIZES(4), NULL);
    common_index = integer(9);
    run_threads(call_often);
    CHECK(td_function_compile_count(function) == 4);
}

static td_value *handed_over[THREADS];

static void *use_own_module(void *number) {
    const char *source = "fn f(n: i64) { arange(n) }";
    int thread = *(int32_t *)number;
    td_module *module;
    td_value *n;
    OK(td_compile_string(NULL, source, strlen(source), NULL, &module));
    OK(td_int_new(thread, &n));
    OK(td_call(td_module_function(module, 0), VALUES(n), &handed_over[thread]));
    td_value_release(n);
    td_module_free(module);
    return NULL;
}

TEST(threads_compile_side_by_side_and_their_results_outlive_them) {
    start_doubling();
    run_threads(use_own_module);
    for (int i = 0; i < THREADS; i++) CHECK(td_tensor_shape(keep(handed_over[i]))[0] == i);
    SHOWS(handed_over[3], "[0, 1, 2]");
}

static int count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    while (readdir(tasks)) count++;
    closedir(tasks);
    return count;
}

TEST(one_thread_means_no_worker) {
    int before = count_threads();
    start_doubling();
    td_set_threads(1);
    check_doubling(TD_I32, LARGE);
    CHECK(td_threads() == 1 && count_threads() == before);
    td_set_threads(2);
    check_doubling(TD_I32, LARGE);
    CHECK(count_threads() > before);
}

// With a large `n`, each would run for many seconds.
static const char *const endless[] = {
    "fn f(n: i64) { var x = 1.0\n for i in range(n * n) { x = sin(x) + 1 }\n x }",
    "fn f(n: i64) { var x = 1.0\n while f64(x) < f64(n - 1) { x = sin(x) + 1 }\n x }",
    "fn f(n: i64) { var x = f32(arange(99999))\n for i in range(n) { x = sin(x) + 1 }\n x }",
    "fn f(n: i64) { var x = f32(arange(99999))\n for i in range(n) { x = sin(flip(x)) }\n x }",
    "fn f(n: i64) { sum(sin(f32(i * j)) for i < n, j < n) }",
    "fn f(n: i64) { (sum(sin(f32(i * j)) for j < n) for i < n) }",
};
static const int64_t forever = 1 << 18;
static td_interrupt *interrupt;

static void *request_soon(void *unused) {
    usleep(20000);
    td_interrupt_request(interrupt);
    return unused;
}

TEST(another_thread_interrupts_any_long_call) {
    OK(td_interrupt_new(NULL, NULL, &interrupt));
    CHECK(td_interrupt_attach(interrupt) == NULL);
    for (size_t i = 0; i < sizeof endless / sizeof *endless; i++) {
        td_function *f = function_of(endless[i]);
        for (int threads = 1; threads <= 2; threads++) {
            td_set_threads(threads);
            result_of(f, VALUES(integer(2)));
            pthread_t thread;
            CHECK(!pthread_create(&thread, NULL, request_soon, NULL));
            FAILS(td_call(f, VALUES(integer(forever)), NULL), TD_INTERRUPTED, "interrupted");
            CHECK(!pthread_join(thread, NULL));
            CHECK(td_call(f, VALUES(integer(2)), NULL) == TD_INTERRUPTED);
            td_interrupt_clear(interrupt);
        }
    }
    td_interrupt_free(interrupt);
    CHECK(td_interrupt_attach(NULL) == NULL);
}

static void on_alarm(int number) {
    (void)number;
    td_interrupt_request(interrupt);
}

TEST(a_signal_handler_interrupts_a_call) {
    td_function *f = function_of(endless[2]);
    result_of(f, VALUES(integer(2)));
    OK(td_interrupt_new(NULL, NULL, &interrupt));
    td_interrupt_attach(interrupt);
    CHECK(signal(SIGVTALRM, on_alarm) != SIG_ERR);
    CHECK(!setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL));
    CHECK(td_call(f, VALUES(integer(forever)), NULL) == TD_INTERRUPTED);
    td_interrupt_free(interrupt);
}

static pthread_t main_thread;

static bool stop_at_third_poll(void *polls) {
    CHECK(pthread_equal(pthread_self(), main_thread));
    td_interrupt *outer = td_interrupt_attach(NULL);
    check_doubling(TD_I32, LARGE);
    td_interrupt_attach(outer);
    return ++*(int *)polls % 3 == 0;
}

TEST(a_poll_runs_on_the_calling_thread_and_may_call_in_turn) {
    int polls = 0;
    main_thread = pthread_self();
    start_doubling();
    OK(td_interrupt_new(stop_at_third_poll, &polls, &interrupt));
    td_interrupt_attach(interrupt);
    for (int i = 2; i <= 5; i++) {
        td_function *f = function_of(endless[i]);
        CHECK(td_call(f, VALUES(integer(forever)), NULL) == TD_INTERRUPTED);
    }
    CHECK(polls == 12);
    td_interrupt_free(interrupt);
}

static atomic_bool is_done;

static void *compile_and_call(void *unused) {
    while (!is_done) {
        use_own_module(&numbers[1]);
        td_value_release(handed_over[1]);
        check_doubling(TD_I32, LARGE);
    }
    return unused;
}

TEST(a_forked_child_computes_whatever_other_threads_were_doing) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
    skip("the sanitizers' own locks do not survive a fork beside other threads");
#endif
    start_doubling();
    check_doubling(TD_I32, LARGE);
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, compile_and_call, NULL));
    for (int round = 0; round < 6; round++) {
        usleep(3000);
        pid_t child = fork();
        if (child == 0) {
            alarm(100);
            check_doubling(TD_I32, LARGE);
            check_doubling(TD_U32, LARGE);
            _exit(0);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    is_done = true;
    CHECK(!pthread_join(thread, NULL));
}

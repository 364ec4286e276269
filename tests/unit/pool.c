#include "runtime/call.h"
#include "runtime/error.h"

#include <criterion/criterion.h>
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(pool, .timeout = 120);

enum { HEAVY = 100000 };
static const char site[] = "a.td:1:2\0  excerpt\n\0task {} failed";

static int64_t count_visits(Worker *worker, const Scalar *captures, int64_t begin, int64_t end) {
    (void)worker;
    int *visits = captures[0].p;
    for (int64_t i = begin; i < end; i++) visits[i]++;
    return 0;
}

static bool runs_each_once(Worker *worker, int64_t tasks, int64_t cycles) {
    int *visits = calloc((size_t)tasks + 1, sizeof *visits);
    bool ok = td_rt_launch(worker, count_visits, &(Scalar){.p = visits}, tasks, cycles, 0) == 0;
    for (int64_t i = 0; i <= tasks; i++) ok &= visits[i] == (i < tasks);
    free(visits);
    return ok;
}

static int threads_in_process(void) {
    DIR *folder = opendir("/proc/self/task");
    int count = 0;
    for (struct dirent *entry; (entry = readdir(folder));) count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

Test(pool, runs_each_task_once) {
    const int threads[] = {1, 2, 7, 3};
    const int64_t tasks[] = {0, 1, 2, 3, 127, 128, 129, 100003};
    const int64_t cycles[] = {0, 1, 300, HEAVY, INT64_MAX, -1};
    for (int t = 0; t < 4; t++) {
        td_set_threads(threads[t]);
        Call call = {0};
        Worker *worker = td_call_begin(&call);
        for (int i = 0; i < 8 * 6; i++)
            cr_assert(runs_each_once(worker, tasks[i / 6], cycles[i % 6]));
        td_call_end(worker);
        cr_assert_eq(call.launches, 7 * 6);
    }
}

static int64_t add_lengths(Worker *worker, const Scalar *captures, int64_t begin, int64_t end) {
    (void)worker;
    atomic_fetch_add((_Atomic int64_t *)captures[0].p, end - begin);
    return 0;
}

Test(pool, covers_the_largest_task_count) {
    td_set_threads(3);
    Worker *worker = td_call_begin(&(Call){0});
    _Atomic int64_t total = 0;
    td_rt_launch(worker, add_lengths, &(Scalar){.p = &total}, INT64_MAX, 1, 0);
    cr_assert_eq(total, INT64_MAX);
    td_call_end(worker);
}

Test(pool, starts_no_thread_for_little_work_or_when_told_not_to) {
    int before = threads_in_process();
    Worker *worker = td_call_begin(&(Call){0});
    td_set_threads(4);
    cr_assert(runs_each_once(worker, 1000, 10));
    td_set_threads(1);
    cr_assert(runs_each_once(worker, 1000, HEAVY));
    cr_assert_eq(threads_in_process(), before);
    td_call_end(worker);
}

// Returns only once all the tasks have started, and uses a megabyte of stack and some heap
// meanwhile.
static int64_t meet(Worker *worker, const Scalar *captures, int64_t begin, int64_t end) {
    volatile char deep[1 << 20];
    for (size_t i = 0; i < sizeof deep; i += 4096) deep[i] = 1;
    void *scratch = td_rt_alloc(worker, 1000, site);
    atomic_int *arrived = captures[0].p;
    atomic_fetch_add(arrived, (int)(end - begin));
    while (atomic_load(arrived) < captures[1].i) sched_yield();
    return td_rt_free(worker, scratch);
}

static int64_t peak_of_meeting(int threads) {
    td_set_threads(threads);
    Call call = {0};
    Worker *worker = td_call_begin(&call);
    atomic_int arrived = 0;
    td_rt_launch(worker, meet, (Scalar[]){{.p = &arrived}, {.i = threads}}, threads, HEAVY, 0);
    td_call_end(worker);
    return call.peak_bytes;
}

Test(pool, runs_threads_together_and_wakes_them_from_sleep) {
    for (int round = 0; round < 3; round++) {
        cr_assert_eq(peak_of_meeting(4), 4000);
        usleep(20000);
    }
}

Test(pool, works_in_a_forked_child) {
    peak_of_meeting(2);
    pid_t child = fork();
    if (child == 0) _exit(peak_of_meeting(2) != 2000);
    int status;
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert_eq(status, 0);
}

static int64_t fail_from(Worker *worker, const Scalar *captures, int64_t begin, int64_t end) {
    if (end <= captures[0].i) return sched_yield();
    int64_t first = begin > captures[0].i ? begin : captures[0].i;
    td_rt_alloc(worker, 100, site); // Left for the runtime to free.
    return td_rt_fail(worker, site, (Scalar[]){{.i = td_value_tag(DT_I64, 0)}, {.i = first}});
}

Test(pool, reports_the_lowest_failure) {
    td_set_threads(4);
    for (int round = 0; round < 100; round++) {
        Worker *worker = td_call_begin(&(Call){0});
        cr_assert_eq(td_rt_launch(worker, fail_from, &(Scalar){.i = 237}, 1000, HEAVY, 0), 1);
        cr_assert_str_eq(td_last_error(), "a.td:1:2: error: task 237 failed\n  excerpt\n");
        cr_assert(runs_each_once(worker, 1000, HEAVY));
        td_call_end(worker);
    }
}

static int64_t launch_again(Worker *worker, const Scalar *captures, int64_t begin, int64_t end) {
    (void)captures, (void)begin, (void)end;
    return !runs_each_once(worker, 100, HEAVY);
}

static void *call_repeatedly(void *ok) {
    *(bool *)ok = true;
    for (int round = 0; round < 300; round++) {
        Call call = {0};
        Worker *worker = td_call_begin(&call);
        *(bool *)ok &= runs_each_once(worker, 500, HEAVY);
        *(bool *)ok &= td_rt_launch(worker, launch_again, NULL, 8, HEAVY, 0) == 0;
        td_call_end(worker);
        *(bool *)ok &= call.launches == 2;
    }
    return NULL;
}

Test(pool, takes_launches_from_kernels_and_from_several_hosts) {
    td_set_threads(3);
    pthread_t hosts[4];
    bool ok[4];
    for (int i = 0; i < 4; i++) pthread_create(&hosts[i], NULL, call_repeatedly, &ok[i]);
    for (int i = 0; i < 4; i++) pthread_join(hosts[i], NULL);
    for (int i = 0; i < 4; i++) cr_assert(ok[i]);
}

Test(pool, counts_threads_from_the_environment_then_the_affinity) {
    setenv("TD_THREADS", "5", true);
    td_set_threads(0);
    cr_assert_eq(td_threads(), 5);

    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    cr_assert_eq(sched_setaffinity(0, sizeof one, &one), 0);
    setenv("TD_THREADS", "many", true);
    td_set_threads(0);
    cr_assert_eq(td_threads(), 1);
}

Test(pool, leaves_its_threads_free_to_use_every_processor) {
    td_set_threads(4);
    Call call = {0};
    Worker *worker = td_call_begin(&call);
    cr_assert(runs_each_once(worker, 64, HEAVY));
    td_call_end(worker);
    cpu_set_t own, theirs;
    cr_assert_eq(sched_getaffinity(0, sizeof own, &own), 0);
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;
    for (const struct dirent *task; (task = readdir(tasks));) {
        if (task->d_name[0] == '.') continue;
        cr_assert_eq(sched_getaffinity(atoi(task->d_name), sizeof theirs, &theirs), 0);
        cr_assert(CPU_EQUAL(&own, &theirs));
        count++;
    }
    closedir(tasks);
    cr_assert_geq(count, 4);
}

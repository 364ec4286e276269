// A launch is cut into units, and each thread is dealt the same contiguous share of them every
// time, so that it finds its data in its own caches. It takes from the front of its share, half of
// what is left at a time, and then steals from the back of the others'.
//
// The caller waits for the units and not for the threads, so one that wakes late delays nobody.
// That is safe because a thread reads the job only while it holds units that it has not yet counted
// as done. An idle thread spins for a while, yielding in case it shares a core, and then sleeps.
#include "runtime/pool.h"

#include "runtime/error.h"
#include "runtime/spawn.h"
#include "runtime/worker.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    THREAD_CYCLES = 10000, // The least work that repays another thread.
    UNIT_CYCLES = 4000,    // The least that repays a claim.
    SPREAD_CYCLES = 6000,
    SPREAD_LAUNCHES = 4,
    UNITS_A_THREAD = 64,
    WATCH_CYCLES = 2000000, // The work between two looks at an interrupt.
    SPINS_A_YIELD = 64,
    STACK_BYTES = 8 << 20,
    APART = 128, // Processors fetch cache lines in pairs.
};
static const double spin_seconds = 1e-3;

// A counter that one thread can wait on.
typedef struct {
    atomic_uint value;
    atomic_bool has_sleeper;
} Signal;

// Units from `begin` up to `end`.
typedef struct {
    alignas(8) uint32_t begin;
    uint32_t end;
} Range;

// One thread's place in the pool. The caller's is the first.
typedef struct {
    alignas(APART) _Atomic Range share;
    Signal jobs;
    atomic_bool is_stopping;
    pthread_t thread;
} Seat;

typedef struct {
    KernelFunction kernel;
    const Scalar *captures;
    Call *call;
    int64_t tasks, task_cycles, unit_tasks;
} Job;

static struct {
    alignas(APART) Job job;
    atomic_int seats_used;
    atomic_uint first_failure; // The first unit of the lowest range that failed.

    alignas(APART) Signal units_left;
    _Atomic int64_t helper_bytes; // The sum of the other threads' peaks.

    alignas(APART) atomic_bool is_busy; // Guards the job and the thread counts.
    int helpers;
    bool cannot_grow;
    pthread_mutex_t failure_lock;
    Failure failure;

    Seat seats[TD_MAX_THREADS];
} pool;

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

// Waits until the signal is no longer `seen`, and returns what it is. A `watcher` wakes now and
// then to poll its host.
static unsigned await_change(Signal *signal, unsigned seen, Worker *watcher) {
    static const struct timespec nap = {.tv_nsec = 10000000};
    double deadline = 0;
    for (unsigned spins = 1;; spins++) {
        unsigned value = atomic_load_explicit(&signal->value, memory_order_acquire);
        if (value != seen) return value;
        relax();
        if (spins % SPINS_A_YIELD) continue;
        double now = td_seconds();
        if (deadline == 0) deadline = now + spin_seconds;
        if (now < deadline) {
            sched_yield();
            continue;
        }
        atomic_store(&signal->has_sleeper, true);
        syscall(SYS_futex, &signal->value, FUTEX_WAIT_PRIVATE, seen, watcher ? &nap : NULL, NULL,
                0);
        atomic_store(&signal->has_sleeper, false);
        if (watcher) td_worker_should_stop(watcher);
    }
}

static void add_and_wake(Signal *signal, unsigned amount) {
    atomic_fetch_add(&signal->value, amount);
    if (atomic_load(&signal->has_sleeper))
        syscall(SYS_futex, &signal->value, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

static bool claim(Seat *seat, bool from_front, Range *taken) {
    Range share = atomic_load_explicit(&seat->share, memory_order_relaxed), rest;
    do {
        if (share.begin == share.end) return false;
        uint32_t half = (share.end - share.begin + 1) / 2;
        *taken = rest = share;
        if (from_front) {
            taken->end = rest.begin = share.begin + half;
        } else {
            taken->begin = rest.end = share.end - half;
        }
    } while (!atomic_compare_exchange_weak(&seat->share, &share, rest));
    return true;
}

static void record_failure(uint32_t unit) {
    Failure failure = td_error_take();
    pthread_mutex_lock(&pool.failure_lock);
    if (unit < atomic_load(&pool.first_failure)) {
        atomic_store(&pool.first_failure, unit);
        free(pool.failure.message);
        pool.failure = failure;
    } else {
        free(failure.message);
    }
    pthread_mutex_unlock(&pool.failure_lock);
}

// Where an interrupt is attached, tasks run a few at a time so that it is seen between them.
static int64_t run_tasks(Worker *worker, const Job *job, int64_t begin, int64_t end) {
    if (!job->call->interrupt) return job->kernel(worker, job->captures, begin, end);
    int64_t step = WATCH_CYCLES / job->task_cycles + 1;
    while (begin < end) {
        int64_t count = end - begin < step ? end - begin : step;
        bool is_worth_a_look = count >= THREAD_CYCLES / job->task_cycles;
        if (is_worth_a_look && td_rt_interrupted(worker, NULL)) return 1;
        if (job->kernel(worker, job->captures, begin, begin + count)) return 1;
        begin += count;
    }
    return 0;
}

// Ranges below a failure still run, so that the one reported does not depend on timing.
static void run_range(Worker *worker, Range units) {
    if (units.begin > atomic_load_explicit(&pool.first_failure, memory_order_relaxed)) return;
    const Job *job = &pool.job;
    int64_t begin = units.begin * job->unit_tasks, end;
    if (__builtin_mul_overflow(units.end, job->unit_tasks, &end) || end > job->tasks)
        end = job->tasks;
    worker->call = job->call;
    if (run_tasks(worker, job, begin, end)) record_failure(units.begin);
}

// Runs units until none is left to claim, and returns how many it ran.
static unsigned work(Worker *worker, int seat) {
    unsigned done = 0;
    int seats = atomic_load_explicit(&pool.seats_used, memory_order_relaxed);
    for (int turn = 0; turn < seats; turn++) {
        int owner = (seat + turn) % seats;
        for (Range units; claim(&pool.seats[owner], owner == seat, &units);) {
            run_range(worker, units);
            done += units.end - units.begin;
        }
    }
    return done;
}

static void *serve(void *data) {
    Seat *seat = data;
    Worker *worker = td_worker();
    if (!worker) return NULL; // The others will steal its shares.
    worker->in_kernel = true;
    for (unsigned seen = 0; !seat->is_stopping;) {
        seen = await_change(&seat->jobs, seen, NULL);
        unsigned done = work(worker, (int)(seat - pool.seats));
        if (!done) continue;
        if (worker->heap.peak_bytes) atomic_fetch_add(&pool.helper_bytes, worker->heap.peak_bytes);
        td_worker_reset(worker);
        add_and_wake(&pool.units_left, -done);
    }
    return NULL;
}

// A forked child has none of its parent's threads.
static void reset_pool(void) {
    memset(&pool, 0, sizeof pool);
    pthread_mutex_init(&pool.failure_lock, NULL);
}

static void stop_pool(void) {
    pool.cannot_grow = true;
    for (; pool.helpers; pool.helpers--) {
        Seat *seat = &pool.seats[pool.helpers];
        seat->is_stopping = true;
        add_and_wake(&seat->jobs, 1);
        pthread_join(seat->thread, NULL);
    }
}

static void prepare_pool(void) {
    td_on_unload(stop_pool);
    pthread_mutex_init(&pool.failure_lock, NULL);
    pthread_atfork(NULL, NULL, reset_pool);
}

static bool start_helper(Seat *seat) { return td_spawn(&seat->thread, serve, seat, STACK_BYTES); }

// Returns how many of the `wanted` threads there are, the caller's among them.
static int provide_threads(int wanted) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    while (pool.helpers + 1 < wanted && !pool.cannot_grow) {
        pthread_once(&once, prepare_pool);
        pool.cannot_grow = !start_helper(&pool.seats[pool.helpers + 1]);
        pool.helpers += !pool.cannot_grow;
    }
    return pool.helpers + 1 < wanted ? pool.helpers + 1 : wanted;
}

static int64_t divide_up(int64_t a, int64_t b) { return (a - 1) / b + 1; }

static void deal(Job job, int seats) {
    int64_t for_claims = divide_up(UNIT_CYCLES, job.task_cycles);
    int64_t for_count = divide_up(job.tasks, (int64_t)seats * UNITS_A_THREAD);
    job.unit_tasks = for_claims > for_count ? for_claims : for_count;
    uint32_t units = (uint32_t)divide_up(job.tasks, job.unit_tasks);
    pool.job = job;
    atomic_store_explicit(&pool.seats_used, seats, memory_order_relaxed);
    atomic_store_explicit(&pool.first_failure, UINT32_MAX, memory_order_relaxed);
    atomic_store_explicit(&pool.helper_bytes, 0, memory_order_relaxed);
    atomic_store_explicit(&pool.units_left.value, units, memory_order_relaxed);
    uint32_t count = (uint32_t)seats;
    for (uint32_t seat = 0; seat < count; seat++) {
        Range share = {(units * seat + count - 1) / count,
                       (units * (seat + 1) + count - 1) / count};
        atomic_store_explicit(&pool.seats[seat].share, share, memory_order_release);
        if (seat) add_and_wake(&pool.seats[seat].jobs, 1);
    }
}

static int64_t share_out(Worker *worker, Job job, int seats) {
    Heap *heap = &worker->heap;
    int64_t earlier_peak = heap->peak_bytes;
    heap->peak_bytes = heap->live_bytes;

    deal(job, seats);
    unsigned done = work(worker, 0);
    unsigned left = atomic_fetch_sub(&pool.units_left.value, done) - done;
    while (left) left = await_change(&pool.units_left, left, job.call->interrupt ? worker : NULL);

    heap->peak_bytes += atomic_load(&pool.helper_bytes);
    if (heap->peak_bytes < earlier_peak) heap->peak_bytes = earlier_peak;
    if (atomic_load(&pool.first_failure) == UINT32_MAX) return 0;
    td_error_restore(pool.failure);
    pool.failure = (Failure){0};
    return 1;
}

// What a shared launch has made lies in several caches, and costs one thread much to fetch. So the
// next few launches are shared for less.
static int useful_threads(Worker *worker, int64_t tasks, int64_t task_cycles) {
    int64_t cycles;
    if (__builtin_mul_overflow(tasks, task_cycles, &cycles)) cycles = INT64_MAX;
    int64_t useful = cycles / THREAD_CYCLES;
    if (useful >= 2 && tasks >= 2) {
        worker->spread_launches = SPREAD_LAUNCHES;
    } else if (worker->spread_launches > 0) {
        worker->spread_launches--;
        useful = cycles >= SPREAD_CYCLES ? 2 : 1;
    }
    if (useful > tasks) useful = tasks;
    if (useful < 2) return 1;
    int available = td_threads();
    return useful < available ? (int)useful : available;
}

int64_t td_pool_run(Worker *worker, KernelFunction kernel, const Scalar *captures, int64_t tasks,
                    int64_t task_cycles) {
    if (task_cycles < 0) task_cycles = INT64_MAX; // The estimate overflowed.
    if (task_cycles == 0) task_cycles = 1;
    int wanted = useful_threads(worker, tasks, task_cycles);
    Job job = {kernel, captures, worker->call, tasks, task_cycles, 0};
    if (wanted == 1 || atomic_exchange_explicit(&pool.is_busy, true, memory_order_acquire))
        return run_tasks(worker, &job, 0, tasks);
    int64_t status = share_out(worker, job, provide_threads(wanted));
    atomic_store_explicit(&pool.is_busy, false, memory_order_release);
    return status;
}

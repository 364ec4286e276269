// A call from start to end: its worker, its memory, and the bookkeeping around each launch.
#include "runtime/error.h"
#include "runtime/file.h"
#include "runtime/pool.h"
#include "runtime/shared.h"
#include "runtime/worker.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static pthread_key_t worker_key;
static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static atomic_bool have_key;

static Worker *new_worker(void) {
    Worker *worker = calloc(1, sizeof *worker);
    if (worker) worker->calls = td_runtime_calls;
    return worker;
}

static void free_worker(void *data) {
    Worker *worker = data;
    if (worker->cell) *worker->cell = NULL;
    td_gpu_work_destroy(worker->gpu);
    td_heap_destroy(&worker->heap);
    free(worker);
}

static void free_workers(void) {
    if (atomic_exchange(&have_key, false)) pthread_key_delete(worker_key);
    td_workers_free(free_worker);
}

static void make_key(void) {
    td_on_unload(free_workers);
    have_key = pthread_key_create(&worker_key, free_worker) == 0;
}

Worker *td_worker(void) {
    if (!have_key) pthread_once(&key_once, make_key);
    if (!have_key) return NULL;
    Worker *worker = pthread_getspecific(worker_key);
    if (worker) return worker;
    worker = new_worker();
    if (!worker) return NULL;
    worker->cell = td_workers_add(worker);
    if (worker->cell && pthread_setspecific(worker_key, worker) == 0) return worker;
    free_worker(worker);
    return NULL;
}

void td_worker_reset(Worker *worker) {
    td_heap_reset(&worker->heap);
    worker->heap.peak_bytes = 0;
    worker->window_plan = NULL;
    while (worker->texts) {
        KeptText *text = worker->texts;
        worker->texts = text->older;
        free(text);
    }
    td_file_close(worker->file);
    worker->file = NULL;
    if (worker->generators.items) td_made_release(&worker->generators);
    worker->call = NULL;
}

Worker *td_call_begin(Call *call) {
    Worker *worker = td_worker();
    // A host's poll can start a call inside another, which needs a worker of its own.
    if (worker && worker->call) worker = new_worker();
    if (!worker) {
        td_fail_out_of_memory();
        return NULL;
    }
    call->launches = call->peak_bytes = 0;
    call->interrupt = td_local(LOCAL_INTERRUPT);
    call->caller = worker;
    call->next_poll = 0;
    atomic_store_explicit(&call->was_stopped, false, memory_order_relaxed);
    worker->call = call;
    worker->heap.peak_bytes = 0;
    return worker;
}

// A kernel's failure came before any that the host has met since, so its message wins.
bool td_call_run(Worker *worker, const struct Description *function, EntryFunction entry,
                 const Scalar *arguments, Scalar *results) {
    worker->call->function = function;
    if (td_call_is_requested_to_stop(worker->call) && td_rt_interrupted(worker, NULL)) return false;
    bool ok = entry(worker, arguments, results) == 0;
    return (!worker->gpu || td_gpu_settle(worker)) && ok;
}

bool td_call_keep(Worker *worker, Tensor *result) {
    result->block = td_heap_detach(&worker->heap, result->data);
    return result->block || td_tensor_own(result);
}

void td_call_end(Worker *worker) {
    worker->call->peak_bytes = worker->heap.peak_bytes;
    if (worker->gpu) worker->call->peak_bytes += td_gpu_work_reset(worker->gpu);
    td_worker_reset(worker);
    if (!worker->cell) free_worker(worker);
}

double td_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

const char *td_site_template(const char *site) {
    const char *excerpt = site + strlen(site) + 1;
    return excerpt + strlen(excerpt) + 1;
}

int64_t td_site_blame(const char *site) {
    td_error_place(site ? site : "", site ? site + strlen(site) + 1 : "");
    return 1;
}

Tensor td_value_next(const Scalar **values, int64_t *element) {
    const Scalar *slots = *values;
    Tensor t = {.dtype = (DType)(slots[0].i & 0xff), .rank = (int)(slots[0].i >> 8)};
    t.data = t.rank ? slots[1].p : element;
    if (!t.rank) td_element_store(t.dtype, element, 0, slots[1]);
    for (int axis = 0; axis < t.rank; axis++) t.sizes[axis] = slots[2 + axis].i;
    *values += 2 + t.rank;
    return t;
}

int64_t td_rt_launch(Worker *worker, KernelFunction kernel, const Scalar *captures, int64_t tasks,
                     int64_t task_cycles, int64_t launch) {
    if (tasks <= 0) return 0;
    if (worker->in_kernel) return kernel(worker, captures, 0, tasks);
    Call *call = worker->call;
    double start = call->profile ? td_seconds() : 0;
    worker->in_kernel = true;
    int64_t status = td_pool_run(worker, kernel, captures, tasks, task_cycles);
    worker->in_kernel = false;
    call->launches++;
    if (call->profile) {
        call->profile[launch].launches++;
        call->profile[launch].seconds += td_seconds() - start;
    }
    return status;
}

int64_t td_rt_threads(Worker *worker) { return worker->in_kernel ? 1 : td_threads(); }

void *td_rt_alloc(Worker *worker, int64_t bytes, const char *site) {
    void *data = td_heap_alloc(&worker->heap, bytes);
    if (data) return data;
    td_fail_allocation(bytes);
    td_site_blame(site);
    return NULL;
}

int64_t td_rt_free(Worker *worker, void *block) {
    GpuBlock *held = worker->gpu ? td_gpu_work_detach(worker->gpu, block) : NULL;
    if (held)
        td_gpu_free(held);
    else
        td_heap_free(&worker->heap, block);
    return 0;
}

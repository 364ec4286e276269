// A call's work on GPUs: its memory, its launches, and the checks that may have failed in them.
#include "runtime/cuda/internal.h"

#include "runtime/compiled.h"
#include "runtime/error.h"
#include "runtime/worker.h"

#include <stdlib.h>

struct GpuWork {
    GpuBlock *live; // The newest comes first.
    int64_t live_bytes, peak_bytes;
    int64_t serial;
    GpuBlock *records[MOST_GPUS]; // Of failures. They stay zero from call to call.
    bool is_unsettled[MOST_GPUS];
    int unsettled[MOST_GPUS], unsettled_count; // In the order of their first checks.
};

static GpuWork *work_of(Worker *worker) {
    if (!worker->gpu) worker->gpu = calloc(1, sizeof *worker->gpu);
    if (!worker->gpu) td_fail_out_of_memory();
    return worker->gpu;
}

int64_t td_rt_current_gpu(Worker *worker) {
    const Description *function = worker->call->function;
    return function && function->gpu != TD_CURRENT_GPU ? function->gpu : td_current_gpu();
}

static int settled(Worker *worker, int64_t gpu) {
    return (int)(gpu == TD_CURRENT_GPU ? td_rt_current_gpu(worker) : gpu);
}

static void *allocate(Worker *worker, int64_t bytes, const char *site, int gpu) {
    GpuWork *work = work_of(worker);
    GpuBlock *block = work ? td_gpu_take(gpu, bytes) : NULL;
    if (!block) {
        td_site_blame(site);
        return NULL;
    }
    block->next = work->live;
    work->live = block;
    work->live_bytes += bytes;
    if (work->live_bytes > work->peak_bytes) work->peak_bytes = work->live_bytes;
    return block->address;
}

void *td_rt_gpu_alloc(Worker *worker, int64_t bytes, const char *site, int64_t gpu) {
    return allocate(worker, bytes, site, settled(worker, gpu));
}

void *td_rt_pinned_alloc(Worker *worker, int64_t bytes, const char *site) {
    return td_gpu_count() ? allocate(worker, bytes, site, -1) : td_rt_alloc(worker, bytes, site);
}

bool td_gpu_work_owns(const GpuWork *work, const void *address) {
    const GpuBlock *block = work ? work->live : NULL;
    while (block && block->address != address) block = block->next;
    return block != NULL;
}

GpuBlock *td_gpu_work_detach(GpuWork *work, const void *address) {
    GpuBlock **link = work ? &work->live : NULL;
    while (link && *link && (*link)->address != address) link = &(*link)->next;
    GpuBlock *block = link ? *link : NULL;
    if (!block) return NULL;
    *link = block->next;
    work->live_bytes -= block->bytes;
    return block;
}

int64_t td_gpu_work_reset(GpuWork *work) {
    while (work->live) td_gpu_free(td_gpu_work_detach(work, work->live->address));
    int64_t peak = work->peak_bytes;
    work->peak_bytes = 0;
    return peak;
}

void td_gpu_work_destroy(GpuWork *work) {
    for (int gpu = 0; work && gpu < MOST_GPUS; gpu++) {
        if (!work->records[gpu]) continue;
        work->records[gpu]->is_shared = true; // With every stream that this thread has had.
        td_gpu_free(work->records[gpu]);
    }
    free(work);
}

uint64_t td_gpu_failure_record(Worker *worker, int gpu) {
    GpuWork *work = work_of(worker);
    if (!work) return 0;
    if (!work->records[gpu]) {
        GpuBlock *record = td_gpu_take(gpu, GPU_FAILURE_SLOTS * sizeof(Scalar));
        if (!record) return 0;
        if (!td_gpu_clear(record->address, record->bytes)) {
            td_gpu_free(record);
            return 0;
        }
        work->records[gpu] = record;
    }
    return td_gpu_pointer(work->records[gpu]->address);
}

int64_t td_gpu_next_serial(Worker *worker) { return ++worker->gpu->serial; }

// Of failures on several GPUs, the one that was launched first is reported.
bool td_gpu_settle(Worker *worker) {
    GpuWork *work = worker->gpu;
    int64_t first = INT64_MAX;
    for (; work && work->unsettled_count; work->unsettled_count--) {
        int gpu = work->unsettled[work->unsettled_count - 1];
        GpuBlock *record = work->records[gpu];
        Scalar slots[GPU_FAILURE_SLOTS];
        work->is_unsettled[gpu] = false;
        if (!td_gpu_copy(slots, record->address, record->bytes)) {
            first = 0;
            td_site_blame(NULL);
        } else if (slots[0].i) {
            td_gpu_clear(record->address, record->bytes);
            if (slots[0].i > first) continue;
            first = slots[0].i;
            td_rt_fail(worker, slots[1].p, slots + 2);
        }
    }
    return first == INT64_MAX;
}

int64_t td_rt_copy(Worker *worker, const char *site, void *to, const void *from, int64_t bytes) {
    int sender = td_address_gpu(from);
    if (sender >= 0 && sender != td_address_gpu(to) && !td_gpu_settle(worker)) return 1;
    return td_gpu_copy(to, from, bytes) ? 0 : td_site_blame(site);
}

int64_t td_rt_gpu_shared_bytes(Worker *worker, int64_t gpu) {
    int index = settled(worker, gpu);
    return index < td_gpu_count() ? td_gpu_facts(index)->shared_bytes : 0;
}

bool td_gpu_check_address(const void *address, int gpu) {
    char name[TD_DEVICE_NAME_SIZE];
    return td_address_gpu(address) == gpu ||
           td_fail_as(CAUSE_DEVICES_DIFFER,
                      "devices differ: this runs on cuda:%d, but uses a tensor on %s\n"
                      "no tensor is copied silently: move one with `.to(...)`",
                      gpu, td_device_name(td_address_device(address), name));
}

double td_gpu_begin_launch(Worker *worker, int gpu) {
    return worker->call->profile && td_gpu_wait(gpu) ? td_seconds() : 0;
}

void td_gpu_end_launch(Worker *worker, int gpu, int64_t number, double start) {
    Call *call = worker->call;
    call->launches++;
    if (!call->profile || !td_gpu_wait(gpu)) return;
    call->profile[number].launches++;
    call->profile[number].seconds += td_seconds() - start;
}

static bool pass_captures(const GpuLaunch *launch, Scalar *captures, int gpu, void **parameters) {
    for (int i = 0; i < launch->capture_count; i++) {
        parameters[i] = &captures[i];
        if (!launch->is_tensor[i]) continue;
        if (!td_gpu_check_address(captures[i].p, gpu)) return false;
        captures[i].p = td_untagged(captures[i].p);
    }
    return true;
}

int64_t td_rt_gpu_launch(Worker *worker, const char *site, const GpuImage *image,
                         const GpuLaunch *launch, Scalar *captures, int64_t wanted, int64_t blocks,
                         int64_t shared_bytes) {
    if (blocks <= 0) return 0;
    int gpu = settled(worker, wanted);
    uint64_t record = td_gpu_failure_record(worker, gpu);
    if (!record) return td_site_blame(site);
    int64_t serial = td_gpu_next_serial(worker);
    void *parameters[2 + launch->capture_count];
    parameters[0] = &record;
    parameters[1] = &serial;
    GpuKernelCall call = {worker->call->function, image,           launch->kernel, NULL, blocks,
                          shared_bytes,           launch->threads, parameters};
    double start = td_gpu_begin_launch(worker, gpu);
    if (!pass_captures(launch, captures, gpu, parameters + 2) || !td_gpu_run(gpu, &call))
        return td_site_blame(site);
    td_gpu_end_launch(worker, gpu, launch->number, start);
    GpuWork *work = worker->gpu;
    if (launch->may_fail && !work->is_unsettled[gpu]) {
        work->is_unsettled[gpu] = true;
        work->unsettled[work->unsettled_count++] = gpu;
    }
    return 0;
}

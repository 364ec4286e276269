#include "runtime/cuda/library_call.h"

#include "runtime/cuda/internal.h"
#include "runtime/worker.h"

int64_t td_library_begin(LibraryCall *call, const void *result) {
    call->gpu = td_address_gpu(result);
    call->facts = td_gpu_facts(call->gpu);
    call->failure_record = call->facts ? td_gpu_failure_record(call->worker, call->gpu) : 0;
    return call->failure_record ? 0 : td_site_blame(call->site);
}

int64_t td_library_launch(const LibraryCall *call, const LibraryKernel *kernel, Scalar *values,
                          int count) {
    char name[64];
    snprintf(name, sizeof name, "%s_%s", kernel->name, dtype_name(kernel->dtype));
    uint64_t record = call->failure_record;
    int64_t serial = td_gpu_next_serial(call->worker);
    void *parameters[2 + count];
    parameters[0] = &record;
    parameters[1] = &serial;
    for (int i = 0; i < count; i++) parameters[2 + i] = &values[i];
    GpuKernelCall launch = {
        call->worker->call->function, call->image,     0,         name, kernel->blocks,
        kernel->shared_bytes,         kernel->threads, parameters};
    call->worker->call->launches++;
    return td_gpu_run(call->gpu, &launch) ? 0 : td_site_blame(call->site);
}

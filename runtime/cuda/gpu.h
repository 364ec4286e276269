// GPUs, for the rest of the runtime and the compiler. A function that fails leaves a message in
// td_last_error(), which the caller places with td_site_blame.
//
// Addresses are tagged, as runtime/cuda/abi.h says. Scratch comes from td_rt_gpu_alloc, and
// td_rt_free may free it as soon as the work that uses it is queued.
#ifndef TD_RUNTIME_CUDA_GPU_H
#define TD_RUNTIME_CUDA_GPU_H

#include "runtime/cuda/abi.h"

// An address as the driver and kernels know it, and back.
static inline uint64_t td_gpu_pointer(const void *address) {
    return (uintptr_t)address & (((uint64_t)1 << GPU_TAG_SHIFT) - 1);
}
static inline void *td_gpu_address(uint64_t pointer, int gpu) {
    uint64_t tag = (uint64_t)(gpu + 1) << GPU_TAG_SHIFT;
    return (void *)(pointer | tag); // NOLINT(performance-no-int-to-ptr)
}

typedef struct {
    char name[256];
    int arch; // 90 for sm_90.
    int multiprocessors, threads_a_multiprocessor;
    int shared_bytes; // The most that a block can have.
    int64_t memory_bytes;
} GpuFacts;

// These start the driver, and make no context. A failure says what is missing.
int td_gpu_count(void);                // 0 after a failure.
const GpuFacts *td_gpu_facts(int gpu); // NULL after a failure.
int td_gpu_driver_version(void);       // 13000 for CUDA 13.0; 0 after a failure.

typedef struct {
    int64_t blocks; // May be 0.
    int threads;
    int64_t shared_bytes;
} GpuGrid;

// Queues the image's kernel of this name. `parameters` has the address of each, as cuLaunchKernel
// takes them, so a tensor is a variable that holds its td_gpu_pointer. `gpu` is an index.
bool td_gpu_run(Worker *worker, const GpuImage *image, const char *name, int gpu, GpuGrid grid,
                void **parameters);

// The pointer of the call's failure record on a GPU, or 0 after a failure. If its first slot is not
// 0, an earlier kernel has failed and its results are unset, so a kernel should do nothing.
uint64_t td_gpu_failure_record(Worker *worker, int gpu);

// Queues setting memory to zero.
bool td_gpu_clear(Worker *worker, void *address, int64_t bytes);

// If a kernel of this call may have failed, waits for it, and fails with its message, which is
// placed already. Otherwise this costs nothing.
bool td_gpu_settle(Worker *worker);

// For other CUDA libraries: makes the GPU's context current until td_gpu_leave, and gives the
// CUstream of the call's work there.
bool td_gpu_enter(Worker *worker, int gpu, void **stream);
void td_gpu_leave(void);

#endif

// What the files of this folder share.
#ifndef TD_RUNTIME_CUDA_INTERNAL_H
#define TD_RUNTIME_CUDA_INTERNAL_H

#include "runtime/cuda/driver.h"
#include "runtime/cuda/gpu.h"

enum { MOST_GPUS = TD_MAX_GPU_INDEX + 1 };

// driver.c. The table is filled once td_gpu_facts has succeeded.
extern Driver td_cuda;
bool td_cuda_check(CUresult result, const char *call);
#define CUDA(call, ...) td_cuda_check(td_cuda.call(__VA_ARGS__), #call)

// False before CUDA has started, and in a child that was forked afterwards.
bool td_cuda_is_usable(void);

// Makes the GPU's primary context current until td_gpu_leave, which passes `ok` on.
bool td_gpu_enter(int gpu);
bool td_gpu_leave(bool ok);
CUcontext td_gpu_context(int gpu); // NULL until it has been entered.

// Waits for all of the current context's streams, and frees nothing unless this is true.
static inline bool td_gpu_drain(void) { return td_cuda.cuCtxSynchronize() == CUDA_SUCCESS; }

// stream.c. The key tells apart the streams that have one handle on every thread.
uintptr_t td_gpu_stream_key(int gpu);
bool td_gpu_order(int earlier_gpu, CUstream earlier, int later_gpu, CUstream later);

// kernels.c.
typedef struct {
    const void *owner;
    const GpuImage *image;
    int position;     // Of one of the scheduler's kernels...
    const char *name; // ...unless this is set.
    int64_t blocks, shared_bytes;
    int threads;
    void **parameters; // As cuLaunchKernel takes them.
} GpuKernelCall;
bool td_gpu_run(int gpu, const GpuKernelCall *call);

// work.c. The first gives the pointer of the call's failure record, or 0 after a failure.
uint64_t td_gpu_failure_record(Worker *worker, int gpu);
int64_t td_gpu_next_serial(Worker *worker);

// These surround what the profiler counts as launch `number`. The first gives a time.
double td_gpu_begin_launch(Worker *worker, int gpu);
void td_gpu_end_launch(Worker *worker, int gpu, int64_t number, double start);

// Fails unless `address` lies on `gpu`.
bool td_gpu_check_address(const void *address, int gpu);

#endif

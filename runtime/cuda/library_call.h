// Launches the kernels of compiler/cuda/library. Each function gives a status.
#ifndef TD_RUNTIME_CUDA_LIBRARY_CALL_H
#define TD_RUNTIME_CUDA_LIBRARY_CALL_H

#include "runtime/abi.h"
#include "runtime/cuda/gpu.h"
#include "runtime/cuda/library.h"

typedef struct {
    Worker *worker;
    const char *site;
    const GpuImage *image;
    // Set by td_library_begin.
    int gpu;
    const GpuFacts *facts;
    uint64_t failure_record;
} LibraryCall;

typedef struct {
    const char *name;
    DType dtype;
    int64_t blocks;
    int threads;
    int64_t shared_bytes;
} LibraryKernel;

// The call runs where `result` lies.
int64_t td_library_begin(LibraryCall *call, const void *result);

int64_t td_library_launch(const LibraryCall *call, const LibraryKernel *kernel, Scalar *values,
                          int count);
#define LIBRARY_LAUNCH(call, kernel, ...)                                                          \
    td_library_launch(call, &(kernel), (Scalar[]){__VA_ARGS__},                                    \
                      (int)(sizeof((Scalar[]){__VA_ARGS__}) / sizeof(Scalar)))

static inline Scalar gpu_pointer(const void *address) {
    return (Scalar){.p = td_untagged(address)};
}
static inline int64_t divide_up(int64_t n, int64_t unit) { return (n + unit - 1) / unit; }

#endif

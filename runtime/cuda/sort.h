// Stable sorts of rows on a GPU.
#ifndef TD_RUNTIME_CUDA_SORT_H
#define TD_RUNTIME_CUDA_SORT_H

#include "runtime/cuda/library_call.h"

typedef struct {
    const void *keys;
    DType dtype;
    int bits; // Only so many of the lowest differ between keys.
    int64_t rows, count;
    bool descending;
    int64_t *order;
    void *sorted; // Unless NULL, receives for each key an integer that equal keys share.
} GpuSort;

// Queues the sort of at least one key, and gives a status.
int64_t td_gpu_sort(const LibraryCall *call, const GpuSort *sort);

#endif

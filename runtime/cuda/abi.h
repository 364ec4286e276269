// What generated code calls to use GPUs, in the conventions of runtime/abi.h.
//
// All work for one GPU goes in order on one stream, and these calls only queue it. A `gpu` is an
// index, or TD_CURRENT_GPU.
#ifndef TD_RUNTIME_CUDA_ABI_H
#define TD_RUNTIME_CUDA_ABI_H

#include "runtime/dtype.h"
#include "runtime/random/distributions.h"

typedef struct Worker Worker;

// In host code, the top byte of a tensor's address says where it lies: 0 for the CPU, and otherwise
// one more than its GPU's index. So an address alone is enough to free, copy, print or return a
// tensor, even an empty one, and the CPU cannot read a GPU's memory by mistake. A tensor that is an
// argument or a block of its own is aligned to GPU_ALIGNMENT.
enum { GPU_TAG_SHIFT = 56, GPU_ALIGNMENT = 16 };
static inline int td_address_gpu(const void *address) { // -1 for the CPU.
    return (int)((uintptr_t)address >> GPU_TAG_SHIFT) - 1;
}

// As td_rt_alloc, and td_rt_free frees both. The second is the CPU's memory, page-locked if there
// is a GPU.
void *td_rt_gpu_alloc(Worker *worker, int64_t bytes, const char *site, int64_t gpu);
void *td_rt_pinned_alloc(Worker *worker, int64_t bytes, const char *site);

// The index that TD_CURRENT_GPU stands for. It does not start CUDA.
int64_t td_rt_current_gpu(Worker *worker);

// Copies between any two devices. The source may be freed or overwritten as soon as this returns,
// and a destination on the CPU may be read.
int64_t td_rt_copy(Worker *worker, const char *site, void *to, const void *from, int64_t bytes);

// A function's kernels, compiled. runtime/cuda/image.h has the layout.
typedef struct GpuImage GpuImage;

// A failing check in a kernel fills a record of this many i64 slots in its GPU's memory, which is
// zero until then. The thread whose atomic `max` of the launch's serial number into the first slot
// finds 0 there owns the rest: a site, as its address on the CPU, and then a value list of scalars.
// The runtime reports it before the host sees anything that came later. Later kernels do nothing.
enum { GPU_FAILURE_SLOTS = 256 };

// The constant part of a launch.
typedef struct {
    int32_t kernel;  // Its position in the image.
    int32_t threads; // In a block.
    int32_t number;  // For the profiler, as in td_rt_launch.
    int32_t capture_count;
    bool may_fail;
    bool is_tensor[]; // For each capture. Such an address must lie on the launch's GPU.
} GpuLaunch;

// Queues `blocks` blocks, which may be none, each with `shared_bytes` of shared memory. The
// kernel's parameters are the address of the failure record, a serial number above 0 that grows
// with each launch, and then the captures. Each capture lies, in its own type, at the start of its
// slot; the runtime may overwrite the slots.
int64_t td_rt_gpu_launch(Worker *worker, const char *site, const GpuImage *image,
                         const GpuLaunch *launch, Scalar *captures, int64_t gpu, int64_t blocks,
                         int64_t shared_bytes);

// As td_rt_argsort, for each of `rows` dense rows of `count` keys on a GPU.
int64_t td_rt_gpu_argsort(Worker *worker, const char *site, const GpuImage *image, const void *keys,
                          int64_t dtype, int64_t rows, int64_t count, int64_t descending,
                          int64_t *order);

// The most shared memory that a block can have, or 0 if there is no such GPU.
int64_t td_rt_gpu_shared_bytes(Worker *worker, int64_t gpu);

// result[batch, rows, columns] = left[batch, rows, terms] @ right[batch, terms, columns], in slots.
// The result is dense. An operand has a stride, in elements, for each of those axes.
typedef struct {
    const void *address;
    int64_t strides[3];
} GpuMatrices;
typedef struct {
    int64_t dtype, result_dtype;
    int64_t batch, rows, columns, terms;
    GpuMatrices left, right;
    void *result;
    int64_t number; // For the profiler.
} GpuProduct;

// Queues the product on cuBLAS, or gives GPU_DECLINED if that is missing or would not pay.
enum { GPU_DECLINED = -1, LEAST_CUBLAS_WORK = 1 << 24 };
int64_t td_rt_gpu_product(Worker *worker, const char *site, const GpuProduct *product);

// A RuntimeEffect whose result lies on a GPU. It also takes its function's kernels, and the element
// type of that result.
typedef int64_t GpuEffect(Worker *worker, const char *site, const GpuImage *image,
                          const Scalar *values, Scalar *results, int64_t dtype);

#define GPU_DRAW_CALLS(X) DISTRIBUTIONS(X, td_rt_gpu_)
#define DECLARE_GPU_EFFECT(name) GpuEffect name;
GPU_DRAW_CALLS(DECLARE_GPU_EFFECT)

#define GPU_CALLS(X)                                                                               \
    X(td_rt_gpu_alloc)                                                                             \
    X(td_rt_pinned_alloc)                                                                          \
    X(td_rt_current_gpu)                                                                           \
    X(td_rt_copy)                                                                                  \
    X(td_rt_gpu_launch)                                                                            \
    X(td_rt_gpu_argsort)                                                                           \
    X(td_rt_gpu_shared_bytes)                                                                      \
    X(td_rt_gpu_product)                                                                           \
    GPU_DRAW_CALLS(X)

#endif

// GPUs, for the rest of the runtime and the compiler. A function that fails leaves a message in
// td_last_error(). Addresses are tagged, as runtime/cuda/abi.h says, and a `gpu` is an index.
#ifndef TD_RUNTIME_CUDA_GPU_H
#define TD_RUNTIME_CUDA_GPU_H

#include "runtime/cuda/abi.h"
#include "runtime/device.h"

// An address as the driver and kernels know it, and back. A `gpu` of -1 is the CPU.
static inline uint64_t td_gpu_pointer(const void *address) {
    return (uintptr_t)address & (((uint64_t)1 << GPU_TAG_SHIFT) - 1);
}
static inline void *td_gpu_address(uint64_t pointer, int gpu) {
    uint64_t tag = (uint64_t)(gpu + 1) << GPU_TAG_SHIFT;
    return (void *)(pointer | tag); // NOLINT(performance-no-int-to-ptr)
}
static inline void *td_untagged(const void *address) {
    return td_gpu_address(td_gpu_pointer(address), -1);
}

static inline Device td_address_device(const void *address) {
    int gpu = td_address_gpu(address);
    return gpu < 0 ? (Device){TD_DEVICE_CPU, 0} : (Device){TD_DEVICE_CUDA, gpu};
}

// The GPU of a device that is settled, or -1.
static inline int td_device_gpu(Device device) {
    return device.type == TD_DEVICE_CUDA ? device.index : -1;
}

// driver.c. These start the driver, and make no context. A failure says what is missing.
typedef struct {
    char name[256];
    int arch; // 90 for sm_90.
    int multiprocessors, threads_a_multiprocessor;
    int shared_bytes; // The most that a block can have.
    int64_t memory_bytes;
} GpuFacts;

int td_gpu_count(void);                // Sets no message.
const GpuFacts *td_gpu_facts(int gpu); // NULL after a failure.
int td_gpu_driver_version(void);       // 13000 for CUDA 13.0, or 0.

// stream.c. All of a thread's work for a GPU goes on one stream, which is NULL until it is set.
void *td_gpu_stream(int gpu);
bool td_gpu_set_stream(int gpu, void *stream);
bool td_gpu_wait(int gpu);
bool td_gpu_wait_for_all(void); // For those whose contexts have been used.

// Makes `stream` wait for the work so far, and keeps `block`, which may be NULL, safe for it.
typedef struct GpuBlock GpuBlock;
bool td_gpu_lend(int gpu, GpuBlock *block, void *stream);

// memory.c. Memory that is freed may be used again at once, by later work on the same stream.
struct GpuBlock {
    void *address;
    int64_t bytes;
    GpuBlock *next; // For whoever holds it.

    int size_class;
    uintptr_t stream;       // What td_gpu_stream_key gave when it was taken.
    _Atomic bool is_shared; // Another stream may have used it.
};

GpuBlock *td_gpu_take(int gpu, int64_t bytes); // With -1, page-locked memory of the CPU.
void td_gpu_free(void *block);
void td_gpu_note_use(GpuBlock *block); // By this thread's stream. Accepts NULL.
void td_gpu_empty_cache(void);

// copy.c. These follow td_rt_copy. The last moves elements between dense memory and memory with
// strides, on one GPU.
bool td_gpu_copy(void *to, const void *from, int64_t bytes);
bool td_gpu_clear(void *address, int64_t bytes);
typedef struct {
    void *dense, *strided;
    int rank, element_bytes;
    const int64_t *sizes, *strides;
    bool packs; // It writes `dense`.
} GpuStridedCopy;
bool td_gpu_copy_strided(const GpuStridedCopy *copy);

// kernels.c. Frees the kernels that calls of this Description have loaded.
void td_gpu_unload(const void *owner);

// work.c: what a call holds on GPUs.
typedef struct GpuWork GpuWork;
bool td_gpu_work_owns(const GpuWork *work, const void *address);
GpuBlock *td_gpu_work_detach(GpuWork *work, const void *address); // NULL unless it owns it.
int64_t td_gpu_work_reset(GpuWork *work);                         // Gives its peak in bytes.
void td_gpu_work_destroy(GpuWork *work);

// If a kernel of this call may have failed, waits for it, and fails with its message, which is
// placed already. Otherwise this costs nothing.
bool td_gpu_settle(Worker *worker);

#endif

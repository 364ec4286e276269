// Copies to, from, within and between GPUs.
#include "runtime/cuda/internal.h"

#include <stdatomic.h>
#include <string.h>

static bool is_page_locked(const void *address) {
    unsigned type = 0;
    return !td_cuda.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                          (uintptr_t)address) &&
           type == CU_MEMORYTYPE_HOST;
}

// The driver has read other memory by the time that it returns, but reads this kind later.
static bool upload(void *to, const void *from, size_t bytes, CUstream stream) {
    return CUDA(cuMemcpyHtoDAsync, td_gpu_pointer(to), from, bytes, stream) &&
           (!is_page_locked(from) || CUDA(cuStreamSynchronize, stream));
}

static bool download(void *to, const void *from, size_t bytes, CUstream stream) {
    return CUDA(cuMemcpyDtoHAsync, to, td_gpu_pointer(from), bytes, stream) &&
           CUDA(cuStreamSynchronize, stream);
}

// Without this the driver copies through the host. Another library may have done it already.
static void try_peer_access(int gpu, int peer) {
    static atomic_bool was_tried[MOST_GPUS][MOST_GPUS];
    CUdevice devices[2];
    int can = 0;
    if (atomic_exchange(&was_tried[gpu][peer], true)) return;
    if (!td_cuda.cuDeviceGet(&devices[0], gpu) && !td_cuda.cuDeviceGet(&devices[1], peer) &&
        !td_cuda.cuDeviceCanAccessPeer(&can, devices[0], devices[1]) && can)
        td_cuda.cuCtxEnablePeerAccess(td_gpu_context(peer), 0);
}

// The sender's stream copies, after the receiver's earlier work and before its later work.
static bool send(void *to, const void *from, size_t bytes, CUstream stream) {
    int sender = td_address_gpu(from), receiver = td_address_gpu(to);
    CUstream other = td_gpu_stream(receiver);
    if (!td_gpu_order(receiver, other, sender, stream)) return false;
    try_peer_access(sender, receiver);
    return CUDA(cuMemcpyPeerAsync, td_gpu_pointer(to), td_gpu_context(receiver),
                td_gpu_pointer(from), td_gpu_context(sender), bytes, stream) &&
           td_gpu_order(sender, stream, receiver, other);
}

static bool copy_within(void *to, const void *from, size_t bytes, CUstream stream) {
    return CUDA(cuMemcpyDtoDAsync, td_gpu_pointer(to), td_gpu_pointer(from), bytes, stream);
}

bool td_gpu_copy(void *to, const void *from, int64_t bytes) {
    int sender = td_address_gpu(from), receiver = td_address_gpu(to);
    int gpu = sender < 0 ? receiver : sender;
    if (!bytes) return true;
    if (gpu < 0) return memcpy(to, from, (size_t)bytes);
    __typeof__(send) *copy = sender < 0           ? upload
                             : receiver < 0       ? download
                             : sender == receiver ? copy_within
                                                  : send;
    return td_gpu_enter(gpu) && td_gpu_leave(copy(to, from, (size_t)bytes, td_gpu_stream(gpu)));
}

bool td_gpu_clear(void *address, int64_t bytes) {
    int gpu = td_address_gpu(address);
    if (!bytes) return true;
    if (gpu < 0) return memset(address, 0, (size_t)bytes);
    return td_gpu_enter(gpu) && td_gpu_leave(CUDA(cuMemsetD8Async, td_gpu_pointer(address), 0,
                                                  (size_t)bytes, td_gpu_stream(gpu)));
}

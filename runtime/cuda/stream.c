// Each thread's stream for each GPU. The default is the legacy one, which is PyTorch's default too.
#include "runtime/cuda/internal.h"

#include "runtime/error.h"
#include "runtime/shared.h"

#include <stdlib.h>

void *td_gpu_stream(int gpu) {
    void **streams = td_local(LOCAL_STREAMS);
    return streams ? streams[gpu] : NULL;
}

uintptr_t td_gpu_stream_key(int gpu) {
    uintptr_t stream = (uintptr_t)td_gpu_stream(gpu);
    return stream == CU_STREAM_PER_THREAD ? (uintptr_t)td_local(LOCAL_STREAMS) : stream;
}

bool td_gpu_wait(int gpu) {
    return td_gpu_enter(gpu) && td_gpu_leave(CUDA(cuStreamSynchronize, td_gpu_stream(gpu)));
}

bool td_gpu_wait_for_all(void) {
    for (int gpu = 0; td_cuda_is_usable() && gpu < td_gpu_count(); gpu++)
        if (td_gpu_context(gpu) && !td_gpu_wait(gpu)) return false;
    return true;
}

// A default stream's handle means that of the current context, so each call enters its own.
bool td_gpu_order(int earlier_gpu, CUstream earlier, int later_gpu, CUstream later) {
    CUevent event;
    if (!td_gpu_enter(earlier_gpu)) return false;
    if (!CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING)) return td_gpu_leave(false);
    bool ok = CUDA(cuEventRecord, event, earlier) && td_gpu_enter(later_gpu) &&
              td_gpu_leave(CUDA(cuStreamWaitEvent, later, event, 0));
    td_cuda.cuEventDestroy(event);
    return td_gpu_leave(ok);
}

static void *plainly(void *stream) { return (uintptr_t)stream == CU_STREAM_LEGACY ? NULL : stream; }

bool td_gpu_lend(int gpu, GpuBlock *block, void *stream) {
    void *own = td_gpu_stream(gpu);
    if (block && block->stream != (uintptr_t)plainly(stream)) block->is_shared = true;
    return plainly(stream) == own || td_gpu_order(gpu, own, gpu, stream);
}

static bool check_stream(int gpu, void *stream) {
    CUcontext context;
    if (!td_gpu_enter(gpu) || !td_gpu_leave(CUDA(cuStreamGetCtx, stream, &context))) return false;
    return context == td_gpu_context(gpu) ||
           td_fail_as(TD_ERROR_DEVICE, "`stream` is not of the primary context of `cuda:%d`", gpu);
}

bool td_gpu_set_stream(int gpu, void *stream) {
    if (!check_stream(gpu, stream)) return false;
    void **streams = td_local(LOCAL_STREAMS);
    if (!streams) {
        streams = calloc(MOST_GPUS, sizeof *streams);
        if (!streams || !td_set_local(LOCAL_STREAMS, streams)) {
            free(streams);
            return td_fail_out_of_memory();
        }
    }
    if (!td_gpu_lend(gpu, NULL, stream)) return false;
    streams[gpu] = plainly(stream);
    return true;
}

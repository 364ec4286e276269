// One call of compiled code, for the files of this folder.
#ifndef TD_RUNTIME_COMPILED_FRAME_H
#define TD_RUNTIME_COMPILED_FRAME_H

#include "runtime/compiled.h"
#include "runtime/move.h"

typedef struct {
    const Description *description;
    Arguments arguments;
    Datum *destination;
    Scalar *slots, *results;
    bool has_inout;
    Worker *worker;
    void *scratch;         // The newest of the blocks to free when the call ends.
    GpuBlock *gpu_scratch; // Likewise.
} Frame;

// Memory that lasts until the call ends. Generated code cannot free it or return it as its own.
void *td_frame_scratch(Frame *f, int64_t bytes);

void *td_frame_scratch_on(Frame *f, int gpu, int64_t bytes); // -1 is the CPU.

// Whether generated code can work on the tensor where it lies.
static inline bool td_is_usable_in_place(const Datum *tensor) {
    return !tensor->is_strided && (tensor->device.type == TD_DEVICE_CPU ||
                                   (uintptr_t)tensor->tensor.data % GPU_ALIGNMENT == 0);
}

// Fails if a tensor that the call writes is read-only, or shares elements with anything in the
// call.
bool td_frame_check_writes(Frame *f);

// Lets the code build results right in the destination, once the arguments' slots are set.
void td_frame_offer_destination(Frame *f);

// Gives the result to `out` or to the destination, and the last values to the `inout` arguments.
bool td_frame_finish(Frame *f, Datum **out);

#endif

// The GPU kernels that are written by hand: sorts and PyTorch's draws.
#ifndef TD_CUDA_LIBRARY_LIBRARY_H
#define TD_CUDA_LIBRARY_LIBRARY_H

#include "schedule/kernel.h"

// The CUDA C of just those that `host`'s calls to the runtime can launch, or "" if there are none.
// It must follow compiler/cuda/prelude.cu.
const char *cuda_library_source(Compiler *c, const Routine *host);

#endif

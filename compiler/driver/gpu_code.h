// Gives a scheduled function the code of its GPU kernels. Failures are raised.
#ifndef TD_DRIVER_GPU_CODE_H
#define TD_DRIVER_GPU_CODE_H

#include "schedule/kernel.h"

// For code that leaves this machine: it runs on every GPU from sm_75 on.
#define USUAL_CUDA_ARCHS "sm_80,sm_90,compute_75"

// `archs` is a list as --cuda-arch takes it. NULL stands for this machine's GPUs; with none of
// those there is no code, and a call fails where it first asks for a GPU.
void gpu_code_add(Compiler *c, const KernelModule *module, const char *archs, bool use_cache);

// The PTX for the first of `archs`, or if that is NULL for sm_90.
const char *gpu_code_ptx(Compiler *c, const KernelModule *module, const char *archs);

#endif

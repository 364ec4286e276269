// The CUDA back end: GPU kernels to CUDA C, and that to code by NVRTC. Failures are raised.
#ifndef TD_CUDA_CUDA_H
#define TD_CUDA_CUDA_H

#include "schedule/kernel.h"

// All of a module's GPU kernels, and those of the library that its host uses. It includes no
// header, and holds none of the user's text.
const char *cuda_source(Compiler *c, const KernelModule *module);

// What code is for: sm_90 is a CUBIN for 90, and compute_90 is PTX.
typedef struct {
    int number;
    bool is_ptx;
} CudaArch;
typedef VEC(CudaArch) CudaArchList;

typedef struct {
    CudaArch arch;
    const char *bytes; // PTX ends in NUL, which `size` counts.
    size_t size;
} CudaCode;
typedef VEC(CudaCode) CudaCodeList;

// Adds the architecture if it is new, and keeps the list in the order of a GpuImage.
void cuda_add_arch(Compiler *c, CudaArchList *archs, CudaArch arch);
CudaArchList cuda_parse_archs(Compiler *c, const char *names); // Such as "sm_80,compute_90".
const char *cuda_arch_name(Compiler *c, CudaArch arch);

// Makes the GpuImage, and gives it to the host's `data` step.
void cuda_fill_image(Compiler *c, const KernelModule *module, CudaCodeList codes);

#endif

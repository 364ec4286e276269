// NVIDIA's compiler, which is found and loaded on first use, and never unloaded.
#ifndef TD_CUDA_NVRTC_H
#define TD_CUDA_NVRTC_H

#include "cuda/cuda.h"

typedef struct Nvrtc Nvrtc;

// What it must be good for.
typedef struct {
    int driver_version; // As 13000 for 13.0, or 0 if any driver will do.
    int oldest_arch;    // Or 0.
} NvrtcNeeds;

const Nvrtc *nvrtc_open(Compiler *c, NvrtcNeeds needs);
const char *nvrtc_path(const Nvrtc *nvrtc);

// All that decides which file nvrtc_open chooses, but for the files themselves.
const char *nvrtc_search_text(Compiler *c, NvrtcNeeds needs);

// The options of every compilation, as one line.
const char *nvrtc_options_text(Compiler *c);

// What to compile for a GPU. One that is newer than NVRTC gets older code that it can run.
CudaArch nvrtc_arch_for(const Nvrtc *nvrtc, int gpu_arch);

CudaCode nvrtc_compile(Compiler *c, const Nvrtc *nvrtc, const char *source, CudaArch arch);

#endif

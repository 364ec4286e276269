// The part of NVRTC's interface that we use. A test holds it to NVIDIA's header.
#ifndef TD_CUDA_NVRTC_API_H
#define TD_CUDA_NVRTC_API_H

#include <stddef.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier): NVIDIA's name.
typedef struct _nvrtcProgram *NvrtcProgram;
typedef unsigned NvrtcResult;

#define NVRTC_RESULTS(X) X(SUCCESS, 0) X(ERROR_OUT_OF_MEMORY, 1) X(ERROR_INVALID_OPTION, 5)

#define NVRTC_CALLS(X) /* result, name, parameters */                                              \
    X(NvrtcResult, nvrtcVersion, (int *, int *))                                                   \
    X(NvrtcResult, nvrtcGetNumSupportedArchs, (int *))                                             \
    X(NvrtcResult, nvrtcGetSupportedArchs, (int *))                                                \
    X(const char *, nvrtcGetErrorString, (NvrtcResult))                                            \
    X(NvrtcResult, nvrtcCreateProgram,                                                             \
      (NvrtcProgram *, const char *, const char *, int, const char *const *, const char *const *)) \
    X(NvrtcResult, nvrtcDestroyProgram, (NvrtcProgram *))                                          \
    X(NvrtcResult, nvrtcCompileProgram, (NvrtcProgram, int, const char *const *))                  \
    X(NvrtcResult, nvrtcGetProgramLogSize, (NvrtcProgram, size_t *))                               \
    X(NvrtcResult, nvrtcGetProgramLog, (NvrtcProgram, char *))                                     \
    X(NvrtcResult, nvrtcGetCUBINSize, (NvrtcProgram, size_t *))                                    \
    X(NvrtcResult, nvrtcGetCUBIN, (NvrtcProgram, char *))                                          \
    X(NvrtcResult, nvrtcGetPTXSize, (NvrtcProgram, size_t *))                                      \
    X(NvrtcResult, nvrtcGetPTX, (NvrtcProgram, char *))

#endif

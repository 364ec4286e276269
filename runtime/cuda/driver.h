// The part of CUDA's driver API that the runtime uses, declared here so that nothing needs the
// toolkit. A test holds all of it to the real cuda.h, which it includes first.
#ifndef TD_RUNTIME_CUDA_DRIVER_H
#define TD_RUNTIME_CUDA_DRIVER_H

#include <stddef.h>

#define DRIVER_CONSTANTS(X)                                                                        \
    X(CUDA_SUCCESS, 0)                                                                             \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                 \
    X(CUDA_ERROR_STUB_LIBRARY, 34)                                                                 \
    X(CUDA_ERROR_NO_DEVICE, 100)                                                                   \
    X(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803)                                                      \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                \
    X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 39)                                      \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                            \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                            \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)                                   \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                                          \
    X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                                                         \
    X(CU_MEMORYTYPE_HOST, 1)                                                                       \
    X(CU_EVENT_DISABLE_TIMING, 2)                                                                  \
    X(CU_MEMHOSTALLOC_PORTABLE, 1)                                                                 \
    X(CU_STREAM_LEGACY, 1)                                                                         \
    X(CU_STREAM_PER_THREAD, 2)

// Each is X(name, the suffix of its symbol, parameters...), and returns a CUresult.
#define DRIVER_CALLS(X)                                                                            \
    X(cuInit, , unsigned)                                                                          \
    X(cuDriverGetVersion, , int *)                                                                 \
    X(cuGetErrorName, , CUresult, const char **)                                                   \
    X(cuGetErrorString, , CUresult, const char **)                                                 \
    X(cuDeviceGetCount, , int *)                                                                   \
    X(cuDeviceGet, , CUdevice *, int)                                                              \
    X(cuDeviceGetName, , char *, int, CUdevice)                                                    \
    X(cuDeviceGetAttribute, , int *, CUdevice_attribute, CUdevice)                                 \
    X(cuDeviceTotalMem, _v2, size_t *, CUdevice)                                                   \
    X(cuDeviceCanAccessPeer, , int *, CUdevice, CUdevice)                                          \
    X(cuDevicePrimaryCtxRetain, , CUcontext *, CUdevice)                                           \
    X(cuCtxPushCurrent, _v2, CUcontext)                                                            \
    X(cuCtxPopCurrent, _v2, CUcontext *)                                                           \
    X(cuCtxSynchronize, , void)                                                                    \
    X(cuCtxEnablePeerAccess, , CUcontext, unsigned)                                                \
    X(cuMemAlloc, _v2, CUdeviceptr *, size_t)                                                      \
    X(cuMemFree, _v2, CUdeviceptr)                                                                 \
    X(cuMemHostAlloc, , void **, size_t, unsigned)                                                 \
    X(cuMemFreeHost, , void *)                                                                     \
    X(cuPointerGetAttribute, , void *, CUpointer_attribute, CUdeviceptr)                           \
    X(cuMemsetD8Async, , CUdeviceptr, unsigned char, size_t, CUstream)                             \
    X(cuMemcpyHtoDAsync, _v2, CUdeviceptr, const void *, size_t, CUstream)                         \
    X(cuMemcpyDtoHAsync, _v2, void *, CUdeviceptr, size_t, CUstream)                               \
    X(cuMemcpyDtoDAsync, _v2, CUdeviceptr, CUdeviceptr, size_t, CUstream)                          \
    X(cuMemcpyPeerAsync, , CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, size_t, CUstream)       \
    X(cuStreamGetCtx, , CUstream, CUcontext *)                                                     \
    X(cuStreamSynchronize, , CUstream)                                                             \
    X(cuStreamWaitEvent, , CUstream, CUevent, unsigned)                                            \
    X(cuEventCreate, , CUevent *, unsigned)                                                        \
    X(cuEventDestroy, _v2, CUevent)                                                                \
    X(cuEventRecord, , CUevent, CUstream)                                                          \
    X(cuModuleLoadData, , CUmodule *, const void *)                                                \
    X(cuModuleUnload, , CUmodule)                                                                  \
    X(cuModuleGetFunction, , CUfunction *, CUmodule, const char *)                                 \
    X(cuFuncSetAttribute, , CUfunction, CUfunction_attribute, int)                                 \
    X(cuLaunchKernel, , CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,    \
      unsigned, CUstream, void **, void **)

#ifndef CUDA_VERSION
#define AS_ENUMERATOR(name, value) name = (value),
enum { DRIVER_CONSTANTS(AS_ENUMERATOR) };
typedef unsigned CUresult, CUdevice_attribute, CUfunction_attribute, CUpointer_attribute;
#endif

typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;

#define AS_DRIVER_MEMBER(name, suffix, ...) CUresult (*name)(__VA_ARGS__);
typedef struct {
    DRIVER_CALLS(AS_DRIVER_MEMBER)
} Driver;

#endif

// Compiles only if what we declare of NVIDIA's libraries is what their headers do.
#include <cublas_v2.h>
#include <cuda.h>
#include <nvrtc.h>

#include "cuda/nvrtc_api.h"
#include "runtime/cuda/cublas.h"
#include "runtime/cuda/driver.h"

#define HAS_TYPE(function, type) __builtin_types_compatible_p(__typeof__(function), type)

#define SAME_CONSTANT(name, value) _Static_assert((long)(name) == (value), #name);
DRIVER_CONSTANTS(SAME_CONSTANT)
CUBLAS_CONSTANTS(SAME_CONSTANT)

#define SAME_RESULT(name, value) _Static_assert(NVRTC_##name == (value), #name);
NVRTC_RESULTS(SAME_RESULT)

// The headers turn each name into its current symbol, which must be the one that we load.
#define QUOTED(name) #name
#define SAME_CALL(result, name, symbol, ...)                                                       \
    _Static_assert(HAS_TYPE(name, result(__VA_ARGS__)), symbol);                                   \
    _Static_assert(__builtin_strcmp(QUOTED(name), symbol) == 0, symbol);
#define SAME_DRIVER_CALL(name, suffix, ...) SAME_CALL(CUresult, name, #name #suffix, __VA_ARGS__)
#define SAME_CUBLAS_CALL(name, suffix, ...)                                                        \
    SAME_CALL(cublasStatus_t, name, #name #suffix, __VA_ARGS__)
DRIVER_CALLS(SAME_DRIVER_CALL)
CUBLAS_CALLS(SAME_CUBLAS_CALL)

#define SAME_NVRTC_CALL(result, name, parameters)                                                  \
    _Static_assert(HAS_TYPE(name, result parameters), #name);
NVRTC_CALLS(SAME_NVRTC_CALL)

// NCCL is no part of the toolkit.
#if __has_include(<nccl.h>)
#include "runtime/dist/nccl.h"
#include <nccl.h>

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #theirs)
SAME(sizeof(NcclId), sizeof(ncclUniqueId));
SAME(NCCL_SUM, ncclSum);
SAME(NCCL_MAX, ncclMax);
SAME(NCCL_MIN, ncclMin);
SAME(NCCL_U8, ncclUint8);
SAME(NCCL_I32, ncclInt32);
SAME(NCCL_U32, ncclUint32);
SAME(NCCL_I64, ncclInt64);
SAME(NCCL_U64, ncclUint64);
SAME(NCCL_F32, ncclFloat32);
SAME(NCCL_F64, ncclFloat64);
#endif

// The part of cuBLAS that the runtime uses. A test holds it to NVIDIA's header.
#ifndef TD_RUNTIME_CUDA_CUBLAS_H
#define TD_RUNTIME_CUDA_CUBLAS_H

#define CUBLAS_CONSTANTS(X)                                                                        \
    X(CUBLAS_STATUS_ALLOC_FAILED, 3)                                                               \
    X(CUBLAS_STATUS_NOT_SUPPORTED, 15)                                                             \
    X(CUBLAS_STATUS_ARCH_MISMATCH, 8)                                                              \
    X(CUBLAS_OP_N, 0)                                                                              \
    X(CUBLAS_OP_T, 1)                                                                              \
    X(CUBLAS_COMPUTE_32F, 68)                                                                      \
    X(CUBLAS_COMPUTE_64F, 70)                                                                      \
    X(CUBLAS_COMPUTE_32F_FAST_TF32, 77)                                                            \
    X(CUBLAS_GEMM_DEFAULT, -1)                                                                     \
    X(CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, 16)                                        \
    X(CUDA_R_32F, 0)                                                                               \
    X(CUDA_R_64F, 1)                                                                               \
    X(CUDA_R_16F, 2)                                                                               \
    X(CUDA_R_16BF, 14)

// Each is X(name, the suffix of its symbol, parameters...), and returns a status.
#define CUBLAS_CALLS(X)                                                                            \
    X(cublasCreate, _v2, cublasHandle_t *)                                                         \
    X(cublasSetStream, _v2, cublasHandle_t, struct CUstream_st *)                                  \
    X(cublasSetMathMode, , cublasHandle_t, cublasMath_t)                                           \
    X(cublasGemmStridedBatchedEx, , cublasHandle_t, cublasOperation_t, cublasOperation_t, int,     \
      int, int, const void *, const void *, cudaDataType, int, long long, const void *,            \
      cudaDataType, int, long long, const void *, void *, cudaDataType, int, long long, int,       \
      cublasComputeType_t, cublasGemmAlgo_t)

#ifndef CUBLAS_VER_MAJOR
#define AS_CUBLAS_ENUMERATOR(name, value) name = (value),
enum { CUBLAS_CONSTANTS(AS_CUBLAS_ENUMERATOR) };
typedef unsigned cublasStatus_t, cublasMath_t, cublasOperation_t, cudaDataType, cublasComputeType_t;
typedef int cublasGemmAlgo_t;
#endif

typedef struct cublasContext *cublasHandle_t;
struct CUstream_st;

#define AS_CUBLAS_MEMBER(name, suffix, ...) cublasStatus_t (*name)(__VA_ARGS__);
typedef struct {
    CUBLAS_CALLS(AS_CUBLAS_MEMBER)
} Cublas;

#endif

// Large matrix products on cuBLAS, which is loaded for the first of them. Where it is missing or
// does not start, generated code runs its own tiles.
#include "runtime/cuda/cublas.h"
#include "runtime/cuda/internal.h"

#include "runtime/error.h"
#include "runtime/worker.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static Cublas cublas;
static bool is_loaded, allows_tf32;

// A handle has one stream at a time.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static cublasHandle_t handles[MOST_GPUS];
static bool was_tried[MOST_GPUS];

static void *open_version(int major) {
    const char *toolkits[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};
    char path[PATH_MAX];
    snprintf(path, sizeof path, "libcublas.so.%d", major);
    void *library = dlopen(path, RTLD_LAZY);
    for (size_t i = 0; !library && i < sizeof toolkits / sizeof *toolkits; i++) {
        if (!toolkits[i] || !*toolkits[i]) continue;
        snprintf(path, sizeof path, "%s/lib64/libcublas.so.%d", toolkits[i], major);
        library = dlopen(path, RTLD_LAZY);
    }
    return library;
}

static void *open_library(void) {
    enum { NEWEST = 13, OLDEST = 12 };
    const char *chosen = getenv("TD_CUBLAS");
    if (chosen && *chosen) return strcmp(chosen, "none") == 0 ? NULL : dlopen(chosen, RTLD_LAZY);
    void *library = NULL;
    for (int major = NEWEST; !library && major >= OLDEST; major--)
        if (major <= td_gpu_driver_version() / 1000) library = open_version(major);
    return library;
}

static void load(void) {
    void *library = open_library();
    is_loaded = library != NULL;
#define AS_LOOKUP(name, suffix, ...)                                                               \
    is_loaded = is_loaded && (cublas.name = dlsym(library, #name #suffix));
    CUBLAS_CALLS(AS_LOOKUP)
    const char *tf32 = getenv("TD_TF32");
    allows_tf32 = tf32 && strcmp(tf32, "1") == 0;
}

// Half floats are added up in f32 throughout, as the language says.
static cublasHandle_t handle_for(int gpu) {
    cublasHandle_t handle;
    if (!was_tried[gpu] && !cublas.cublasCreate(&handle) &&
        !cublas.cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION))
        handles[gpu] = handle;
    was_tried[gpu] = true;
    return handles[gpu];
}

// cuBLAS is column-major, so it sees each of our matrices transposed, and multiplies them in the
// other order.
typedef struct {
    const void *address;
    cublasOperation_t operation;
    int leading;
    int64_t stride;
} Operand;

static bool as_operand(const GpuMatrices *m, int64_t rows, int64_t columns, Operand *out) {
    int64_t down = m->strides[1], across = m->strides[2];
    bool is_plain = across == 1 && down >= columns;
    int64_t leading = is_plain ? down : across;
    *out = (Operand){td_untagged(m->address), is_plain ? CUBLAS_OP_N : CUBLAS_OP_T, (int)leading,
                     m->strides[0]};
    return (is_plain || (down == 1 && across >= rows)) && leading <= INT_MAX && m->strides[0] >= 0;
}

static cudaDataType data_type(int64_t dtype) {
    return dtype == DT_F64   ? CUDA_R_64F
           : dtype == DT_F32 ? CUDA_R_32F
           : dtype == DT_F16 ? CUDA_R_16F
                             : CUDA_R_16BF;
}

static cublasStatus_t multiply(cublasHandle_t handle, const GpuProduct *p, Operand left,
                               Operand right) {
    static const float floats[] = {1, 0};
    static const double doubles[] = {1, 0};
    bool is_double = p->dtype == DT_F64;
    const void *one = is_double ? (const void *)doubles : floats;
    const void *zero = is_double ? (const void *)(doubles + 1) : floats + 1;
    cublasComputeType_t compute = is_double                           ? CUBLAS_COMPUTE_64F
                                  : allows_tf32 && p->dtype == DT_F32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                      : CUBLAS_COMPUTE_32F;
    cudaDataType type = data_type(p->dtype);
    return cublas.cublasGemmStridedBatchedEx(
        handle, right.operation, left.operation, (int)p->columns, (int)p->rows, (int)p->terms, one,
        right.address, type, right.leading, right.stride, left.address, type, left.leading,
        left.stride, zero, td_untagged(p->result), data_type(p->result_dtype), (int)p->columns,
        p->rows * p->columns, (int)p->batch, compute, CUBLAS_GEMM_DEFAULT);
}

static int64_t queue(int gpu, const GpuProduct *p, Operand left, Operand right) {
    cublasHandle_t handle = handle_for(gpu);
    if (!handle) return GPU_DECLINED;
    cublasStatus_t status = cublas.cublasSetStream(handle, td_gpu_stream(gpu));
    if (!status) status = multiply(handle, p, left, right);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_ARCH_MISMATCH ||
        status == CUBLAS_STATUS_ALLOC_FAILED)
        return GPU_DECLINED;
    return status && !td_fail_as(TD_ERROR_DEVICE, "cuBLAS failed with status %d", (int)status);
}

static bool suits_cublas(const GpuProduct *p) {
    double work = (double)p->batch * (double)p->rows * (double)p->columns * (double)p->terms;
    return work >= LEAST_CUBLAS_WORK && (p->batch | p->rows | p->columns | p->terms) <= INT_MAX;
}

int64_t td_rt_gpu_product(Worker *worker, const char *site, const GpuProduct *p) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    Operand left, right;
    if (!suits_cublas(p) || !as_operand(&p->left, p->rows, p->terms, &left) ||
        !as_operand(&p->right, p->terms, p->columns, &right))
        return GPU_DECLINED;
    pthread_once(&once, load);
    if (!is_loaded) return GPU_DECLINED;
    int gpu = td_address_gpu(p->result);
    double start = td_gpu_begin_launch(worker, gpu);
    if (!td_gpu_check_address(p->left.address, gpu) ||
        !td_gpu_check_address(p->right.address, gpu) || !td_gpu_enter(gpu))
        return td_site_blame(site);
    pthread_mutex_lock(&lock);
    int64_t status = queue(gpu, p, left, right);
    pthread_mutex_unlock(&lock);
    td_gpu_leave(true);
    if (!status) td_gpu_end_launch(worker, gpu, p->number, start);
    return status > 0 ? td_site_blame(site) : status;
}

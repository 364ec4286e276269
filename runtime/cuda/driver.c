// Loads the driver on first use, learns what GPUs there are, and enters their primary contexts.
// Those are the ones that the CUDA runtime uses too, so memory and streams pass to and from
// PyTorch.
#include "runtime/cuda/internal.h"

#include "runtime/error.h"
#include "runtime/unload.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    GpuFacts facts;
    CUdevice device;
    _Atomic(CUcontext) context;
} Gpu;

Driver td_cuda;

static Gpu *gpus;
static int gpu_count, driver_version;
static char obstacle[512]; // Why there is no GPU.
static atomic_bool is_started, is_forked;

#define OBSTRUCT(...) (snprintf(obstacle, sizeof obstacle, __VA_ARGS__), false)

static bool find_calls(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return OBSTRUCT("NVIDIA's driver cannot be loaded (%s)\n"
                        "install it, or put its libcuda.so.1 on LD_LIBRARY_PATH",
                        dlerror());
#define AS_LOOKUP(name, suffix, ...) {(void **)&td_cuda.name, #name #suffix},
    const struct {
        void **call;
        const char *symbol;
    } wanted[] = {DRIVER_CALLS(AS_LOOKUP)};
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++) {
        *wanted[i].call = dlsym(library, wanted[i].symbol);
        if (!*wanted[i].call)
            return OBSTRUCT("NVIDIA's driver is too old: it lacks %s", wanted[i].symbol);
    }
    return true;
}

// The toolkit's stub library leaves the text unset.
static const char *result_text(CUresult (*describe)(CUresult, const char **), CUresult result) {
    const char *text = NULL;
    describe(result, &text);
    return text ? text : "unknown";
}

static bool explain_start(CUresult result) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (result == CUDA_ERROR_NO_DEVICE && visible)
        return OBSTRUCT("NVIDIA's driver finds no GPU\nCUDA_VISIBLE_DEVICES is `%.100s`", visible);
    if (result == CUDA_ERROR_NO_DEVICE) return OBSTRUCT("NVIDIA's driver finds no GPU");
    if (result == CUDA_ERROR_STUB_LIBRARY)
        return OBSTRUCT("libcuda.so.1 is the toolkit's stub, and not NVIDIA's driver\n"
                        "take the `stubs` folder off LD_LIBRARY_PATH");
    if (result == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH)
        return OBSTRUCT("libcuda.so.1 does not match the kernel's NVIDIA module\n"
                        "after an update of the driver, restart the machine");
    return OBSTRUCT("NVIDIA's driver does not start: %s (error %d)",
                    result_text(td_cuda.cuGetErrorString, result), (int)result);
}

static CUresult learn(Gpu *gpu, int index) {
    GpuFacts *facts = &gpu->facts;
    int major = 0, minor = 0;
    size_t bytes = 0;
    const struct {
        int *value;
        CUdevice_attribute attribute;
    } wanted[] = {
        {&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
        {&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
        {&facts->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
        {&facts->threads_a_multiprocessor, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR},
        {&facts->shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
    };
    CUresult result = td_cuda.cuDeviceGet(&gpu->device, index);
    if (!result) result = td_cuda.cuDeviceGetName(facts->name, sizeof facts->name, gpu->device);
    if (!result) result = td_cuda.cuDeviceTotalMem(&bytes, gpu->device);
    for (size_t i = 0; !result && i < sizeof wanted / sizeof *wanted; i++)
        result = td_cuda.cuDeviceGetAttribute(wanted[i].value, wanted[i].attribute, gpu->device);
    facts->arch = 10 * major + minor;
    facts->memory_bytes = (int64_t)bytes;
    return result;
}

static bool find_gpus(void) {
    int count = 0;
    CUresult result = td_cuda.cuInit(0);
    if (!result) result = td_cuda.cuDriverGetVersion(&driver_version);
    if (!result) result = td_cuda.cuDeviceGetCount(&count);
    if (result || count <= 0) return explain_start(result ? result : CUDA_ERROR_NO_DEVICE);
    if (count > MOST_GPUS) count = MOST_GPUS;
    gpus = calloc((size_t)count, sizeof *gpus);
    if (!gpus) return OBSTRUCT("there was not enough memory to start it");
    for (int i = 0; !result && i < count; i++) result = learn(&gpus[i], i);
    if (result) return explain_start(result);
    gpu_count = count;
    return true;
}

static void note_fork(void) { is_forked = true; }

static void start(void) {
    if (!find_calls() || !find_gpus()) return;
    td_stay_loaded(); // Tensors will point to this copy's allocator.
    pthread_atfork(NULL, NULL, note_fork);
    is_started = true;
}

bool td_cuda_is_usable(void) { return is_started && !is_forked; }

int td_gpu_count(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return is_forked ? 0 : gpu_count;
}

int td_gpu_driver_version(void) { return td_gpu_count() ? driver_version : 0; }

const GpuFacts *td_gpu_facts(int gpu) {
    int count = td_gpu_count();
    if (gpu >= 0 && gpu < count) return &gpus[gpu].facts;
    if (is_forked)
        td_fail_as(TD_ERROR_DEVICE,
                   "`cuda:%d` is unavailable: this process was forked after CUDA had "
                   "started\nfork first, or start a new program",
                   gpu);
    else if (!count)
        td_fail_as(TD_ERROR_DEVICE, "`cuda:%d` is unavailable: %s", gpu, obstacle);
    else
        td_fail_as(TD_ERROR_DEVICE, "there is no `cuda:%d`: this machine has %d GPU%s", gpu, count,
                   count == 1 ? "" : "s");
    return NULL;
}

bool td_cuda_check(CUresult result, const char *call) {
    if (result == CUDA_SUCCESS) return true;
    return td_fail_as(result == CUDA_ERROR_OUT_OF_MEMORY ? TD_ERROR_MEMORY : TD_ERROR_DEVICE,
                      "CUDA failed in %s: %s (%s)", call,
                      result_text(td_cuda.cuGetErrorString, result),
                      result_text(td_cuda.cuGetErrorName, result));
}

// Two threads may both retain it, which gives them the same one.
bool td_gpu_enter(int gpu) {
    if (!td_gpu_facts(gpu)) return false;
    CUcontext context = gpus[gpu].context;
    if (!context) {
        if (!CUDA(cuDevicePrimaryCtxRetain, &context, gpus[gpu].device)) return false;
        gpus[gpu].context = context;
    }
    return CUDA(cuCtxPushCurrent, context);
}

bool td_gpu_leave(bool ok) {
    CUcontext left;
    td_cuda.cuCtxPopCurrent(&left);
    return ok;
}

CUcontext td_gpu_context(int gpu) { return gpus[gpu].context; }

// Loads an image on a GPU when one of its kernels is first launched there, and launches them.
#include "runtime/cuda/image.h"
#include "runtime/cuda/internal.h"

#include "runtime/error.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_SHARED_BYTES = 48 << 10 };

typedef struct Loaded {
    struct Loaded *next;
    const void *owner;
    uint8_t digest[32];
    int gpu;
    CUmodule module;
    CUfunction functions[]; // By position, once they have been asked for.
} Loaded;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Loaded *all_loaded; // The one that was used last comes first.

static bool fail_for_lack_of_code(const GpuImage *image, int gpu, int arch) {
    char known[256] = "";
    for (int i = 0; i < image->code_count; i++) {
        size_t length = strlen(known);
        snprintf(known + length, sizeof known - length, "%s%s_%d", i ? ", " : "",
                 image->codes[i].is_ptx ? "compute" : "sm", image->codes[i].arch);
    }
    return td_fail_as(TD_ERROR_DEVICE,
                      "`cuda:%d` is sm_%d, but this was compiled for %s\n"
                      "compile it with `--cuda-arch sm_%d`",
                      gpu, arch, known, arch);
}

static Loaded *load(int gpu, const GpuKernelCall *call) {
    const GpuImage *image = call->image;
    int arch = td_gpu_facts(gpu)->arch;
    const GpuCode *code = gpu_image_code(image, arch);
    Loaded *loaded = calloc(1, sizeof *loaded + (size_t)image->kernel_count * sizeof(CUfunction));
    bool ok = !loaded ? td_fail_out_of_memory()
              : !code ? fail_for_lack_of_code(image, gpu, arch)
                      : CUDA(cuModuleLoadData, &loaded->module, gpu_code_bytes(image, code));
    if (!ok || !loaded) {
        free(loaded);
        return NULL;
    }
    loaded->owner = call->owner;
    loaded->gpu = gpu;
    memcpy(loaded->digest, image->digest, sizeof loaded->digest);
    return loaded;
}

static Loaded *find_loaded(int gpu, const GpuKernelCall *call) {
    Loaded **link = &all_loaded;
    while (*link && ((*link)->owner != call->owner || (*link)->gpu != gpu ||
                     memcmp((*link)->digest, call->image->digest, sizeof(*link)->digest) != 0))
        link = &(*link)->next;
    Loaded *loaded = *link ? *link : load(gpu, call);
    if (!loaded) return NULL;
    if (*link) *link = loaded->next;
    loaded->next = all_loaded;
    return all_loaded = loaded;
}

static bool find_function(int gpu, const GpuKernelCall *call, CUfunction *function) {
    Loaded *loaded = find_loaded(gpu, call);
    if (!loaded) return false;
    if (call->name) return CUDA(cuModuleGetFunction, function, loaded->module, call->name);
    *function = loaded->functions[call->position];
    if (*function) return true;
    char name[32];
    snprintf(name, sizeof name, GPU_KERNEL_NAME, call->position);
    if (!CUDA(cuModuleGetFunction, function, loaded->module, name)) return false;
    loaded->functions[call->position] = *function;
    return true;
}

// Every thread asks for the same limit, so none lowers it under another's launch.
static bool allow_shared_memory(int gpu, CUfunction function, int64_t bytes) {
    return bytes <= USUAL_SHARED_BYTES ||
           CUDA(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                td_gpu_facts(gpu)->shared_bytes);
}

bool td_gpu_run(int gpu, const GpuKernelCall *call) {
    if (call->blocks <= 0) return true;
    if (call->blocks > INT32_MAX)
        return td_fail("this needs more blocks than a GPU's grid can have");
    if (!td_gpu_enter(gpu)) return false;
    CUfunction function = NULL;
    pthread_mutex_lock(&lock);
    bool ok = find_function(gpu, call, &function);
    pthread_mutex_unlock(&lock);
    return td_gpu_leave(ok && allow_shared_memory(gpu, function, call->shared_bytes) &&
                        CUDA(cuLaunchKernel, function, (unsigned)call->blocks, 1, 1,
                             (unsigned)call->threads, 1, 1, (unsigned)call->shared_bytes,
                             td_gpu_stream(gpu), call->parameters, NULL));
}

void td_gpu_unload(const void *owner) {
    if (!td_cuda_is_usable()) return;
    pthread_mutex_lock(&lock);
    for (Loaded **link = &all_loaded; *link;) {
        Loaded *loaded = *link;
        if (loaded->owner != owner) {
            link = &loaded->next;
            continue;
        }
        *link = loaded->next;
        if (td_gpu_enter(loaded->gpu))
            td_gpu_leave(td_gpu_drain() && !td_cuda.cuModuleUnload(loaded->module));
        free(loaded);
    }
    pthread_mutex_unlock(&lock);
}

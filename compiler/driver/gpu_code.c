// The key of cached code holds the source, the options, and what decides which NVRTC is found. So a
// hit does not load NVRTC. The value is a CudaArch and then the code.
#include "driver/gpu_code.h"

#include "base/text.h"
#include "cuda/nvrtc.h"
#include "driver/store.h"
#include "runtime/cuda/gpu.h"

#include <string.h>

typedef struct {
    Compiler *c;
    const char *source;
    NvrtcNeeds needs;
    const Nvrtc *nvrtc; // Once it is needed.
    bool is_for_gpus;   // The architectures are those of GPUs, which may be newer than NVRTC.
    Store store;
} Job;

static CudaCode compile(Job *job, CudaArch arch) {
    if (!job->nvrtc) job->nvrtc = nvrtc_open(job->c, job->needs);
    if (job->is_for_gpus) arch = nvrtc_arch_for(job->nvrtc, arch.number);
    return nvrtc_compile(job->c, job->nvrtc, job->source, arch);
}

static CudaCode compile_or_recall(Job *job, CudaArch arch) {
    Compiler *c = job->c;
    if (!job->store.folder) return compile(job, arch);
    const char *text =
        string_format(c, "cuda 1\n%s\n%s%s\n%s", cuda_arch_name(c, arch),
                      nvrtc_search_text(c, job->needs), nvrtc_options_text(c), job->source);
    Digest key = digest_of(text, strlen(text));
    Bytes value = store_get(&job->store, key);
    int32_t head[2];
    if (value.size > sizeof head) {
        memcpy(head, value.data, sizeof head);
        return (CudaCode){{head[0], head[1]}, value.data + sizeof head, value.size - sizeof head};
    }
    CudaCode code = compile(job, arch);
    Text packed = {0};
    text_append(c, &packed, (const char *)(int32_t[]){code.arch.number, code.arch.is_ptx},
                sizeof head);
    text_append(c, &packed, code.bytes, code.size);
    store_put(&job->store, key, (Bytes){packed.chars, packed.length});
    return code;
}

static CudaArchList archs_of_gpus(Job *job) {
    CudaArchList archs = {0};
    for (int gpu = 0; gpu < td_gpu_count(); gpu++)
        cuda_add_arch(job->c, &archs, (CudaArch){td_gpu_facts(gpu)->arch, false});
    job->is_for_gpus = true;
    job->needs.driver_version = td_gpu_driver_version();
    // An old GPU beside a new one fails only when it is used.
    job->needs.oldest_arch = archs.count ? VEC_LAST(archs).number : 0;
    return archs;
}

void gpu_code_add(Compiler *c, const KernelModule *module, const char *names, bool use_cache) {
    if (!module->gpu_image) return;
    Job job = {.c = c, .source = cuda_source(c, module)};
    if (use_cache) job.store = store_from_environment(c);
    CudaArchList archs = names ? cuda_parse_archs(c, names) : archs_of_gpus(&job);
    CudaCodeList codes = {0};
    VEC_EACH (arch, archs) VEC_PUSH(c, codes, compile_or_recall(&job, arch));
    cuda_fill_image(c, module, codes);
}

const char *gpu_code_ptx(Compiler *c, const KernelModule *module, const char *names) {
    Job job = {.c = c, .source = cuda_source(c, module)};
    CudaArch arch = cuda_parse_archs(c, names ? names : "sm_90").items[0];
    return compile(&job, (CudaArch){arch.number, true}).bytes;
}

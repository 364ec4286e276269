// Architectures, and the image that holds the code for each.
#include "cuda/cuda.h"

#include "base/digest.h"
#include "base/text.h"
#include "runtime/cuda/image.h"

#include <stdlib.h>
#include <string.h>

static int rank_of(CudaArch arch) { return arch.is_ptx * 1000 + arch.number; }

void cuda_add_arch(Compiler *c, CudaArchList *archs, CudaArch arch) {
    VEC_EACH (known, *archs)
        if (rank_of(known) == rank_of(arch)) return;
    VEC_PUSH(c, *archs, arch);
    int at = archs->count - 1;
    for (; at > 0 && rank_of(archs->items[at - 1]) > rank_of(arch); at--)
        archs->items[at] = archs->items[at - 1];
    archs->items[at] = arch;
}

static const char *const prefixes[] = {"sm_", "compute_"};

const char *cuda_arch_name(Compiler *c, CudaArch arch) {
    return string_format(c, "%s%d", prefixes[arch.is_ptx], arch.number);
}

static CudaArch parse_arch(Compiler *c, const char *name) {
    for (int i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) != 0) continue;
        const char *number = name + strlen(prefixes[i]);
        size_t digits = strspn(number, "0123456789");
        if (!number[digits] && (digits == 2 || digits == 3))
            return (CudaArch){(int)strtol(number, NULL, 10), i};
    }
    Diagnostic *d = diag_new(c, (Span){0}, "`%s` is not a CUDA architecture", name);
    diag_hint(c, d, "write one like sm_90, or compute_90 for PTX that later GPUs can run too");
    diag_raise(c, d);
}

CudaArchList cuda_parse_archs(Compiler *c, const char *names) {
    CudaArchList archs = {0};
    do {
        size_t length = strcspn(names, ",");
        cuda_add_arch(c, &archs, parse_arch(c, string_copy(c, names, length)));
        names += length;
    } while (*names++);
    return archs;
}

static size_t padded(size_t size) { return (size + 7) & ~(size_t)7; }

void cuda_fill_image(Compiler *c, const KernelModule *module, CudaCodeList codes) {
    size_t at = sizeof(GpuImage) + codes.count * sizeof(GpuCode), size = at;
    VEC_EACH (code, codes) size += padded(code.size);
    GpuImage *image = compiler_alloc(c, size);
    image->kernel_count = module->gpu_kernels.count;
    image->code_count = codes.count;
    VEC_EACH (code, codes) {
        image->codes[code_at] =
            (GpuCode){code.arch.number, code.arch.is_ptx, (int64_t)at, (int64_t)code.size};
        memcpy((char *)image + at, code.bytes, code.size);
        at += padded(code.size);
    }
    memcpy(image->digest, digest_of(image, size).bytes, sizeof image->digest);
    module->gpu_image->data = image;
    module->gpu_image->number = (int64_t)size;
}

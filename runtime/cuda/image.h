// A function's GPU kernels, compiled: one block of bytes that may lie anywhere, aligned to 8.
//
// The scheduler's kernels are found by position, as GPU_KERNEL_NAME, and the library's by name.
#ifndef TD_RUNTIME_CUDA_IMAGE_H
#define TD_RUNTIME_CUDA_IMAGE_H

#include <stddef.h>
#include <stdint.h>

#define GPU_KERNEL_NAME "kernel%d"

// What cuModuleLoadData takes: a CUBIN, or PTX that ends in NUL.
typedef struct {
    int32_t arch; // 90 for sm_90.
    int32_t is_ptx;
    int64_t offset, size; // From the start of the image; a multiple of 8.
} GpuCode;

typedef struct GpuImage {
    // Equal digests mean equal images. An address does not: its code may have been unloaded.
    uint8_t digest[32];
    int32_t kernel_count; // Those found by position.
    int32_t code_count;
    GpuCode codes[]; // In rising order of architecture, and PTX last.
} GpuImage;

static inline const char *gpu_code_bytes(const GpuImage *image, const GpuCode *code) {
    return (const char *)image + code->offset;
}

// The best code for a GPU of architecture `arch`, or NULL. A CUBIN runs on the later minor versions
// of its major version, and the driver compiles PTX for any later GPU.
static inline const GpuCode *gpu_image_code(const GpuImage *image, int arch) {
    const GpuCode *best = NULL;
    for (int i = 0; i < image->code_count; i++) {
        const GpuCode *code = &image->codes[i];
        if (code->arch <= arch && (code->is_ptx ? !best : code->arch / 10 == arch / 10))
            best = code;
    }
    return best;
}

#endif

// tdc devices: lists the CPU and the GPUs, or says why CUDA is unavailable. That is no failure.
#include "cli/cli.h"

#include "cuda/nvrtc.h"
#include "runtime/cuda/gpu.h"
#include "runtime/processor.h"

#include <string.h>

// A message's second line is its hint.
static void print_obstacle(const char *message) {
    const char *line_end = strchrnul(message, '\n');
    printf("%.*s\n", (int)(line_end - message), message);
    if (*line_end) printf("hint: %s\n", line_end + 1);
}

static void print_nvrtc(void *compiler) {
    NvrtcNeeds needs = {.driver_version = td_gpu_driver_version()};
    printf("NVRTC   %s\n", nvrtc_path(nvrtc_open(compiler, needs)));
}

Status command_devices(const Options *options) {
    (void)options;
    printf("cpu     %s, %d thread%s\n", td_isa_name(td_native_isa()), td_threads(),
           td_threads() == 1 ? "" : "s");
    if (!td_gpu_facts(0)) {
        print_obstacle(td_last_error());
        return STATUS_OK;
    }
    for (int gpu = 0; gpu < td_gpu_count(); gpu++) {
        const GpuFacts *facts = td_gpu_facts(gpu);
        printf("cuda:%-2d %s, sm_%d, %d multiprocessors, %.1f GiB\n", gpu, facts->name, facts->arch,
               facts->multiprocessors, (double)facts->memory_bytes / (1 << 30));
    }
    int version = td_gpu_driver_version();
    printf("driver  for CUDA %d.%d\n", version / 1000, version % 1000 / 10);
    Compiler *c = compiler_new();
    if (c && !compiler_try(c, print_nvrtc, c)) fputs(diag_report(c), stdout);
    compiler_free(c);
    return STATUS_OK;
}

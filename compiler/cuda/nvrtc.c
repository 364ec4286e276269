// Finding NVRTC, and calling it. The loader remembers what is open, so nothing is kept here.
#include "cuda/nvrtc.h"

#include "base/text.h"
#include "cuda/nvrtc_api.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define AS_RESULT(name, value) NVRTC_##name = (value),
enum { NVRTC_RESULTS(AS_RESULT) };

// NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration.
#define AS_FIELD(result, name, parameters) result(*name) parameters;
struct Nvrtc {
    NVRTC_CALLS(AS_FIELD)
    const char *path;
    int major, minor;
    int *archs, arch_count; // In rising order.
};

typedef VEC(const char *) Paths;

static const char *beside(Compiler *c, const char *path, const char *name) {
    const char *slash = strrchr(path, '/');
    return string_format(c, "%.*s%s", slash ? (int)(slash + 1 - path) : 0, path, name);
}

static const char *file_holding(const void *address) {
    Dl_info info;
    return dladdr(address, &info) && info.dli_fname ? info.dli_fname : "";
}

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void add_version(Compiler *c, Paths *paths, int major) {
    const char *name = string_format(c, "libnvrtc.so.%d", major);
    const char *toolkits[] = {setting("CUDA_HOME"), setting("CUDA_PATH"), "/usr/local/cuda"};
    VEC_PUSH(c, *paths, name);
    for (int i = 0; i < COUNT_OF(toolkits); i++)
        if (toolkits[i]) VEC_PUSH(c, *paths, string_format(c, "%s/lib64/%s", toolkits[i], name));
    // NVIDIA's wheels lie beside the Python package.
    const char *self = file_holding(file_holding);
    if (!strstr(self, "/tdc/libtd.so")) return;
    const char *wheel = major == 12 ? "cuda_nvrtc" : string_format(c, "cu%d", major);
    VEC_PUSH(c, *paths, beside(c, self, string_format(c, "../nvidia/%s/lib/%s", wheel, name)));
}

static Paths candidates(Compiler *c) {
    Paths paths = {0};
    if (setting("TD_NVRTC")) {
        VEC_PUSH(c, paths, setting("TD_NVRTC"));
        return paths;
    }
    add_version(c, &paths, 13);
    add_version(c, &paths, 12);
    return paths;
}

const char *nvrtc_search_text(Compiler *c, NvrtcNeeds needs) {
    Text text = {0};
    const char *loader = setting("LD_LIBRARY_PATH");
    text_printf(c, &text, "%d %d %s\n", needs.driver_version, needs.oldest_arch,
                loader ? loader : "");
    Paths paths = candidates(c);
    VEC_EACH (path, paths) text_printf(c, &text, "%s\n", path);
    return text_string(&text);
}

static bool find_calls(Nvrtc *n, void *library) {
    bool found = true;
#define AS_LOOKUP(result, name, parameters) found &= (n->name = dlsym(library, #name)) != NULL;
    NVRTC_CALLS(AS_LOOKUP)
    return found;
}

// Gives why the library will not do, or NULL.
static const char *examine(Compiler *c, Nvrtc *n, void *library, NvrtcNeeds needs) {
    if (!find_calls(n, library) || n->nvrtcVersion(&n->major, &n->minor) || n->major < 12 ||
        n->nvrtcGetNumSupportedArchs(&n->arch_count) || n->arch_count < 1)
        return "is not NVRTC 12 or later";
    n->archs = NEW_ARRAY(c, int, n->arch_count);
    n->nvrtcGetSupportedArchs(n->archs);
    int driver = needs.driver_version / 1000;
    if (driver && n->major > driver)
        return string_format(c, "is for CUDA %d, and the driver is for CUDA %d", n->major, driver);
    if (needs.oldest_arch && needs.oldest_arch < n->archs[0])
        return string_format(c, "compiles for sm_%d and later, and not for sm_%d", n->archs[0],
                             needs.oldest_arch);
    // It asks for this by name alone, and would not look beside itself.
    n->path = file_holding(n->nvrtcVersion);
    const char *builtins = string_format(c, "libnvrtc-builtins.so.%d.%d", n->major, n->minor);
    if (dlopen(beside(c, n->path, builtins), RTLD_LAZY) || dlopen(builtins, RTLD_LAZY)) return NULL;
    return string_format(c, "lacks its %s", builtins);
}

static _Noreturn void fail_to_find(Compiler *c, const char *reason) {
    Diagnostic *d = diag_new(c, (Span){0}, "compiling for a GPU needs NVRTC, but %s", reason);
    diag_hint(c, d,
              "install the CUDA toolkit or NVIDIA's wheel nvidia-cuda-nvrtc; set CUDA_HOME to the "
              "toolkit's folder, or TD_NVRTC to the library's file");
    diag_raise(c, d);
}

const Nvrtc *nvrtc_open(Compiler *c, NvrtcNeeds needs) {
    const char *reason = NULL;
    Paths paths = candidates(c);
    VEC_EACH (path, paths) {
        void *library = dlopen(path, RTLD_LAZY);
        if (!library && setting("TD_NVRTC"))
            reason = string_format(c, "TD_NVRTC cannot be loaded: %s", dlerror());
        if (!library) continue;
        Nvrtc *nvrtc = NEW(c, Nvrtc);
        const char *fault = examine(c, nvrtc, library, needs);
        if (!fault) return nvrtc;
        if (!reason) reason = string_format(c, "%s %s", path, fault);
    }
    fail_to_find(c, reason ? reason : "neither libnvrtc.so.13 nor libnvrtc.so.12 was found");
}

const char *nvrtc_path(const Nvrtc *nvrtc) { return nvrtc->path; }

static void require_arch(Compiler *c, const Nvrtc *nvrtc, CudaArch arch) {
    for (int i = 0; i < nvrtc->arch_count; i++)
        if (nvrtc->archs[i] == arch.number) return;
    Text known = {0};
    for (int i = 0; i < nvrtc->arch_count; i++)
        text_printf(c, &known, "%ssm_%d", i ? ", " : "", nvrtc->archs[i]);
    Diagnostic *d = diag_new(c, (Span){0}, "NVRTC %d.%d cannot compile for %s", nvrtc->major,
                             nvrtc->minor, cuda_arch_name(c, arch));
    diag_hint(c, d, "it knows %s", text_string(&known));
    diag_raise(c, d);
}

CudaArch nvrtc_arch_for(const Nvrtc *nvrtc, int gpu_arch) {
    int best = nvrtc->archs[0];
    for (int i = 1; i < nvrtc->arch_count && nvrtc->archs[i] <= gpu_arch; i++)
        best = nvrtc->archs[i];
    return (CudaArch){best, best / 10 != gpu_arch / 10};
}

// The IR says where to fuse a multiply and an add. Line information is for profilers.
static const char *const common_options[] = {"--std=c++17", "--fmad=false", "--generate-line-info",
                                             "--disable-warnings"};

const char *nvrtc_options_text(Compiler *c) {
    Text text = {0};
    for (int i = 0; i < COUNT_OF(common_options); i++)
        text_printf(c, &text, "%s ", common_options[i]);
    return text_string(&text);
}

typedef struct {
    Compiler *c;
    const Nvrtc *nvrtc;
    NvrtcProgram program;
    CudaCode code;
} Job;

static void check(const Job *job, NvrtcResult result) {
    const Nvrtc *n = job->nvrtc;
    if (result == NVRTC_SUCCESS) return;
    if (result == NVRTC_ERROR_OUT_OF_MEMORY) compiler_exhausted(job->c);
    size_t size = 0;
    if (job->program) n->nvrtcGetProgramLogSize(job->program, &size);
    char *log = compiler_alloc(job->c, size + 1);
    if (size) n->nvrtcGetProgramLog(job->program, log);
    diag_internal(job->c, "NVRTC %d.%d failed with %s\n%.2000s", n->major, n->minor,
                  n->nvrtcGetErrorString(result), log);
}

// The last options only save time, and each came with a later version than the one before it. The
// very last keeps NVRTC from starting CUDA for a cache of its own.
static NvrtcResult compile_with_options(const Job *job) {
    Compiler *c = job->c;
    VEC(const char *) options = {0};
    VEC_PUSH(c, options,
             string_format(c, "--gpu-architecture=%s", cuda_arch_name(c, job->code.arch)));
    for (int i = 0; i < COUNT_OF(common_options); i++) VEC_PUSH(c, options, common_options[i]);
    int fewest = options.count;
    VEC_PUSH(c, options, "--split-compile=8");
    VEC_PUSH(c, options, "--minimal");
    VEC_PUSH(c, options, "--no-cache");
    NvrtcResult result = NVRTC_ERROR_INVALID_OPTION;
    for (; result == NVRTC_ERROR_INVALID_OPTION && options.count >= fewest; options.count--)
        result = job->nvrtc->nvrtcCompileProgram(job->program, options.count, options.items);
    return result;
}

static void compile_program(void *data) {
    Job *job = data;
    const Nvrtc *n = job->nvrtc;
    CudaCode *code = &job->code;
    NvrtcResult result = compile_with_options(job);
    check(job, result);
    bool is_ptx = code->arch.is_ptx;
    check(job, (is_ptx ? n->nvrtcGetPTXSize : n->nvrtcGetCUBINSize)(job->program, &code->size));
    char *bytes = compiler_alloc(job->c, code->size);
    check(job, (is_ptx ? n->nvrtcGetPTX : n->nvrtcGetCUBIN)(job->program, bytes));
    code->bytes = bytes;
}

CudaCode nvrtc_compile(Compiler *c, const Nvrtc *nvrtc, const char *source, CudaArch arch) {
    Job job = {.c = c, .nvrtc = nvrtc, .code.arch = arch};
    require_arch(c, nvrtc, arch);
    check(&job, nvrtc->nvrtcCreateProgram(&job.program, source, "kernels.cu", 0, NULL, NULL));
    bool ok = compiler_try(c, compile_program, &job);
    nvrtc->nvrtcDestroyProgram(&job.program);
    if (!ok) compiler_unwind(c);
    return job.code;
}

// A module's source: the parts of prelude.cu that it needs, its kernels, and the library's.
//
// The prelude is paragraphs. The first is always there. Each other defines the first `td_` name
// in it, and uses only those before it.
#include "cuda/cuda.h"

#include "cuda/library/library.h"
#include "cuda/translate.h"
#include "runtime/cuda/image.h"

#include <string.h>

extern const char cuda_prelude[];

static size_t name_length(const char *name) {
    return strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
}

static bool is_needed(Compiler *c, const char *paragraph, const char *text) {
    const char *start = strstr(paragraph, "td_");
    const char *name = string_copy(c, start, name_length(start));
    for (const char *use = strstr(text, name); use; use = strstr(use + 1, name))
        if (name_length(use) == strlen(name)) return true;
    return false;
}

// Gives those of the paragraphs that `code` needs, and then `code`.
static const char *with_paragraphs(Compiler *c, const char *paragraphs, const char *code) {
    const char *gap = strstr(paragraphs, "\n\n");
    const char *first =
        gap ? string_copy(c, paragraphs, (size_t)(gap + 1 - paragraphs)) : paragraphs;
    if (gap) code = with_paragraphs(c, gap + 2, code);
    if (paragraphs != cuda_prelude && !is_needed(c, first, code)) return code;
    return string_format(c, "%s\n%s", first, code);
}

const char *cuda_source(Compiler *c, const KernelModule *module) {
    Text text = {0};
    VEC_EACH (routine, module->gpu_kernels) {
        if (routine_at) text_append(c, &text, "\n", 1);
        write_kernel(c, &text, routine, string_format(c, GPU_KERNEL_NAME, routine_at));
    }
    text_printf(c, &text, "%s", cuda_library_source(c, module->host));
    return with_paragraphs(c, cuda_prelude, text_string(&text));
}

// Chooses the library's kernels for a function. Each is one use of a macro from the .cu files here,
// whose templates cost little until then.
#include "cuda/library/library.h"

#include "base/text.h"

#include "runtime/cuda/library.h"

#include <string.h>

// From cuda/text.S.
extern const char cuda_text_draw[], cuda_text_sort[];

typedef struct {
    Compiler *c;
    bool draws, sorts;
    Text kernels; // A line each.
} Needs;

static void need(Needs *needs, const char *macro, const char *job, DType dtype) {
    const char *line =
        string_format(needs->c, "%s(%s%s%s)\n", macro, job, *job ? ", " : "", dtype_name(dtype));
    if (!strstr(text_string(&needs->kernels), line))
        text_append(needs->c, &needs->kernels, line, strlen(line));
}

// `count` is the length of a row, or NULL.
static void need_sort(Needs *needs, DType dtype, const Step *count) {
    bool is_known = count && count->kind == STEP_CONST;
    needs->sorts = true;
    if (!is_known || count->constant.i <= LONGEST_SHORT_SORT) need(needs, "SORT_SHORT", "", dtype);
    if (is_known && count->constant.i <= LONGEST_SHORT_SORT) return;
    need(needs, "SORT_PASS", "count", dtype);
    need(needs, "SORT_SCAN", "", DT_U32);
    need(needs, "SORT_PASS", "move", dtype);
}

// The kernels behind each td_rt_gpu_NAME of runtime/cuda/draw.c.
static const struct {
    const char *name, *kernels[2];
} draws[] = {
    {"uniform", {"uniform"}},
    {"normal", {"normal"}},
    {"exponential", {"exponential"}},
    {"bernoulli", {"bernoulli"}},
    {"dropout", {"dropout"}},
    {"thresholds", {"thresholds"}},
    {"picks", {"picks"}},
    {"randint", {"randint", "wide_randint"}},
    {"randperm", {"shuffle_keys", "shuffle_ties"}},
};

static void need_call(Needs *needs, const char *name, Step *const *operands) {
    enum { SORT_DTYPE = 4, SORT_COUNT = 6, DRAW_DTYPE = 5 };
    if (strcmp(name, "argsort") == 0)
        need_sort(needs, (DType)operands[SORT_DTYPE]->constant.i, operands[SORT_COUNT]);
    if (strcmp(name, "randperm") == 0) need_sort(needs, DT_U64, NULL);
    for (int i = 0; i < COUNT_OF(draws); i++) {
        if (strcmp(name, draws[i].name) != 0) continue;
        needs->draws = true;
        for (int k = 0; k < COUNT_OF(draws[i].kernels) && draws[i].kernels[k]; k++)
            need(needs, "DRAW", draws[i].kernels[k], (DType)operands[DRAW_DTYPE]->constant.i);
    }
}

static void find_calls(Needs *needs, StepList body) {
    static const char prefix[] = "td_rt_gpu_";
    VEC_EACH (step, body) {
        if (step->kind == STEP_RUNTIME && strncmp(step->name, prefix, strlen(prefix)) == 0)
            need_call(needs, step->name + strlen(prefix), step->operands.items);
        for (int i = 0; i < COUNT_OF(step->bodies); i++) find_calls(needs, step->bodies[i]);
    }
}

#define QUOTED(...) #__VA_ARGS__
#define EXPANDED_TEXT(...) QUOTED(__VA_ARGS__)

const char *cuda_library_source(Compiler *c, const Routine *host) {
    Needs needs = {.c = c};
    find_calls(&needs, host->body);
    if (!needs.kernels.length) return "";
    return string_format(c, "namespace library {\nconstexpr int %s;\n}\n%s%s\n%s",
                         EXPANDED_TEXT(GPU_LIBRARY_SIZES), needs.draws ? cuda_text_draw : "",
                         needs.sorts ? cuda_text_sort : "", needs.kernels.chars);
}

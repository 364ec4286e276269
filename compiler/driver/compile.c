// The pipeline: elaborate, specialise, the passes, schedule, machine code.
//
// With TD_VERIFY=1 the IR is verified after each step, and with TD_DUMP=1 each step's result is
// printed on standard error.
#include "driver/driver.h"

#include "base/text.h"
#include "cuda/cuda.h"
#include "driver/cache.h"
#include "driver/describe.h"
#include "driver/gpu_code.h"
#include "driver/outline.h"
#include "driver/stack.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "runtime/cuda/gpu.h"
#include "transform/transform.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    Module *module;
    const Request *request;
    Executable *executable; // Filled in step by step.
    const CpuTarget *target;
    const KernelModule *kernels;
    Stage stage;
    const char *after; // The last step to run on the IR; NULL for all.
    const char *listing;
} Build;

static bool is_switched_on(const char *variable) {
    const char *setting = getenv(variable);
    return setting && *setting && strcmp(setting, "0") != 0;
}

// Returns whether to go on to the next step.
static bool finish_step(const Build *b, const Function *f, const char *step) {
    if (is_switched_on("TD_DUMP")) fprintf(stderr, "# after %s\n%s\n", step, ir_text(f));
    if (is_switched_on("TD_VERIFY")) ir_verify(f, step);
    return !b->after || strcmp(b->after, step) != 0;
}

static void elaborate(const Build *b) {
    Module *m = b->module;
    Executable *e = b->executable;
    const Signature *function = b->request->function;
    if (!function) {
        e->entry = elaborate_test(m->program, b->request->test, m->default_device);
        return;
    }
    e->outlines = b->request->outlines;
    if (!e->outlines) e->outlines = outline_arguments(m->c, function, b->request->arguments);
    e->entry = elaborate_entry(m->program, function, e->outlines, m->default_device);
}

static void fix_argument_sizes(int64_t *fixed, const Tree *outline, const Datum *datum) {
    for (int axis = 0; datum->kind == DATUM_TENSOR && axis < datum->tensor.rank; axis++)
        fixed[outline->position + axis] = datum->tensor.sizes[axis];
    for (int i = 0; i < datum->count; i++)
        fix_argument_sizes(fixed, outline->children.items[i], datum->children[i]);
}

static void fix_named_size(const Build *b, FixedSize *size) {
    const Executable *e = b->executable;
    ValueList params = e->entry.function->body->params;
    for (int i = 0; i < params.count; i++) {
        const Value *param = params.items[i];
        if (param->type.dtype != DT_I64 || param->type.rank || !param->name) continue;
        if (strcmp(param->name, size->name) != 0) continue;
        e->fixed[i] = size->value;
        e->is_required[i] = size->was_found = true;
    }
}

static void choose_sizes(const Build *b) {
    const Request *request = b->request;
    Executable *e = b->executable;
    int count = e->entry.function->body->params.count;
    e->fixed = NEW_ARRAY(b->module->c, int64_t, count);
    e->is_required = NEW_ARRAY(b->module->c, bool, count);
    for (int i = 0; i < count; i++) e->fixed[i] = -1;
    if (request->specialise && request->function && request->arguments) {
        for (int i = 0; i < request->function->parameters.count; i++) {
            const Datum *argument = request->arguments[i];
            if (argument) fix_argument_sizes(e->fixed, e->outlines[i], argument);
        }
    }
    for (int i = 0; request->earlier && i < count; i++) {
        if (request->earlier->fixed[i] != e->fixed[i]) e->fixed[i] = -1;
    }
    for (int i = 0; i < request->size_count; i++) fix_named_size(b, &request->sizes[i]);
}

// Gives the last function that it made. `*goes_on` tells whether the passes are wanted.
static const Function *build_sized(const Build *b, bool *goes_on) {
    Executable *e = b->executable;
    e->gpu = b->request->has_gpu ? b->request->gpu : TD_CURRENT_GPU;
    elaborate(b);
    const Function *f = e->entry.function;
    choose_sizes(b);
    *goes_on = finish_step(b, f, "elaborate");
    if (!*goes_on) return f;
    Function *sized = specialise(f, e->fixed);
    sized->threads = td_threads();
    if (b->target) sized->machine = b->target->machine;
    sized->has_byte_dots = b->target && b->target->has_byte_dots;
    sized->has_half_dots = b->target && b->target->has_half_dots;
    sized->nan_checks = b->request->checks_nans ? NANS_IN_VALUES : NANS_UNCHECKED;
    e->sized = sized;
    *goes_on = finish_step(b, sized, "specialise");
    return sized;
}

static const Function *run_passes(const Build *b, const Function *f) {
    for (int i = 0; i < transform_pass_count; i++) {
        f = transform_passes[i].run(f);
        if (!finish_step(b, f, transform_passes[i].name)) break;
    }
    return f;
}

// A function with an open batch gets versions for a few rows and for one.
static const Function *transform(const Build *b, const Function *sized) {
    static const int64_t most_rows[] = {MOST_THIN_ROWS, 1};
    Compiler *c = b->module->c;
    Function *whole = compiler_copy(c, run_passes(b, sized), sizeof *whole), *last = whole;
    for (int i = whole->has_large_items; whole->is_batch && i < COUNT_OF(most_rows); i++) {
        const Function *bounded = specialise_batch(sized, whole->is_batch, most_rows[i]);
        Function *version = compiler_copy(c, run_passes(b, bounded), sizeof *version);
        version->is_batch = whole->is_batch;
        version->most_rows = most_rows[i];
        last->for_fewer = version;
        last = version;
    }
    return whole;
}

static const Function *build_ir(const Build *b) {
    bool goes_on;
    const Function *f = build_sized(b, &goes_on);
    return goes_on ? transform(b, f) : f;
}

const Function *module_lower(Module *module, const Request *request, Executable *executable) {
    *executable = (Executable){.module = module, .function = request->function};
    const Function *f =
        build_ir(&(Build){.module = module, .request = request, .executable = executable});
    executable->description = describe_executable(module->c, executable);
    return f;
}

const Function *module_lower_for_byte_dots(Module *module, const Executable *executable) {
    Function *sized = compiler_copy(module->c, executable->sized, sizeof *sized);
    sized->has_byte_dots = true;
    return transform(&(Build){.module = module}, sized);
}

static void build_kernels(Build *b, const Function *f) {
    Compiler *c = b->module->c;
    const Machine *machine = b->request->machine ? b->request->machine : &b->target->machine;
    b->kernels = schedule(f, machine);
    if (is_switched_on("TD_DUMP"))
        fprintf(stderr, "# after schedule\n%s\n", kernel_module_text(c, b->kernels));
}

// Its module is a scratch one, whose algebra goes on from the real one's.
static void build_code(void *data) {
    Build *b = data;
    Compiler *c = b->module->c;
    Algebra *a = &b->module->algebra;
    a->c = c;
    a->indices = map_copy(c, &a->indices);
    a->atoms = map_copy(c, &a->atoms);
    program_lend(b->module->program, a);
    b->target = cpu_target(c, b->request->cpu);
    const Function *f = build_ir(b);
    b->executable->description = describe_executable(c, b->executable);
    build_kernels(b, f);
    gpu_code_add(c, b->kernels, b->request->cuda_archs, b->request->use_cache);
    __typeof__(cpu_compile) *compile = b->request->use_cache ? cache_compile : cpu_compile;
    b->executable->code = cpu_load(c, compile(c, b->kernels, b->target, "td_entry", td_threads()));
    b->executable->uses_gpus = b->kernels->gpu_image != NULL;
}

static void keep_results(void *data) {
    Build *b = data;
    Compiler *c = b->module->c;
    Executable *e = b->executable;
    e->description = compiler_copy(c, e->description, (size_t)e->description->bytes);
    e->fixed =
        compiler_copy(c, e->fixed, sizeof *e->fixed * (size_t)e->description->argument_slots);
    VEC_EACH (launch, b->kernels->launches) {
        launch.kernel = NULL;
        VEC_PUSH(c, e->launches, launch);
    }
}

// Compiling takes far more memory than what is kept, so it has an arena of its own.
static bool build_in_scratch(Build *b) {
    Module *module = b->module, scratch = *module;
    scratch.c = compiler_new();
    if (!scratch.c) return report_out_of_memory();
    b->module = &scratch;
    bool is_built = module_try(&scratch, build_code, b);
    b->module = module;
    is_built = is_built && module_try(module, keep_results, b);
    compiler_free(scratch.c);
    Executable *e = b->executable;
    e->outlines = NULL;
    e->entry = (Entry){0};
    e->is_required = NULL;
    e->sized = NULL;
    e->uses_gpus &= is_built;
    return is_built;
}

Executable *module_compile(Module *module, const Request *request) {
    Executable *executable = malloc(sizeof *executable);
    if (!executable) {
        report_out_of_memory();
        return NULL;
    }
    *executable = (Executable){.module = module, .function = request->function};
    Build b = {.module = module, .request = request, .executable = executable};
    if (build_in_scratch(&b)) return executable;
    executable_free(executable);
    return NULL;
}

void executable_free(Executable *executable) {
    if (executable && executable->uses_gpus) td_gpu_unload(executable->description);
    if (executable) cpu_unload(executable->code);
    free(executable);
}

Datum *executable_call(const Executable *executable, Datum *const *arguments, Call *call) {
    const Description *description = executable->description;
    Arguments given = {arguments, arguments ? description->parameter_count : 0};
    Datum *result = NULL;
    td_status status = td_compiled_conform_and_run(description, cpu_entry(executable->code), given,
                                                   NULL, &result, call);
    if (status == TD_ERROR_MEMORY && !strstr(td_last_error(), "error: ")) td_error_place("", "");
    return result;
}

static void check_step_name(Compiler *c, const char *name) {
    bool is_known = strcmp(name, "elaborate") == 0 || strcmp(name, "specialise") == 0;
    Text steps = {0};
    for (int i = 0; i < transform_pass_count; i++) {
        is_known |= strcmp(name, transform_passes[i].name) == 0;
        text_printf(c, &steps, ", %s", transform_passes[i].name);
    }
    if (is_known) return;
    Diagnostic *d = diag_new(c, (Span){0}, "the compiler has no step called `%s`", name);
    diag_hint(c, d, "the steps are elaborate, specialise%s", text_string(&steps));
    diag_raise(c, d);
}

static _Noreturn void fail_without_gpu_code(const Build *b) {
    Compiler *c = b->module->c;
    const Signature *function = b->request->function;
    Diagnostic *d = diag_new(c, function->at, "`%s` runs nothing on a GPU", function->name);
    diag_hint(c, d, "`--device cuda` puts there whatever the program does not place");
    diag_raise(c, d);
}

static void build_listing(void *data) {
    Build *b = data;
    Compiler *c = b->module->c;
    if (b->after) check_step_name(c, b->after);
    b->target = cpu_target(c, b->request->cpu);
    if (b->stage != STAGE_IR) build_kernels(b, build_ir(b));
    const KernelModule *kernels = b->kernels;
    if (b->stage >= STAGE_CUDA && !kernels->gpu_image) fail_without_gpu_code(b);
    switch (b->stage) {
    case STAGE_IR: b->listing = ir_text(build_ir(b)); break;
    case STAGE_KERNELS: b->listing = kernel_module_text(c, kernels); break;
    case STAGE_LLVM: b->listing = cpu_llvm_text(c, kernels, b->target); break;
    case STAGE_ASM: b->listing = cpu_assembly(c, kernels, b->target); break;
    case STAGE_CUDA: b->listing = cuda_source(c, kernels); break;
    case STAGE_PTX: b->listing = gpu_code_ptx(c, kernels, b->request->cuda_archs); break;
    }
}

const char *module_emit(Module *module, const Request *request, Stage stage, const char *after) {
    Executable partial = {.module = module, .function = request->function};
    Build b = {.module = module, .request = request, .executable = &partial, .stage = stage};
    if (stage == STAGE_IR) b.after = after;
    return module_try(module, build_listing, &b) ? b.listing : NULL;
}

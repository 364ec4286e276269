// The objects of a library: each function's code for each processor, and an image that holds the
// structs of runtime/library.h and the stubs that C calls.
#include "aot/export.h"

#include "cpu/image.h"
#include "driver/gpu_code.h"

#include <stddef.h>

typedef struct {
    Compiler *c;
    const Contents *contents;
    Image image;
    ObjectList objects;
} Writer;

// Returns whether another processor's version could be any faster.
static bool write_entry(Writer *w, ImagePlace at, const Function *ir, const char *name,
                        const CpuTarget *target) {
    // Dots keep these symbols apart from every name of C's.
    const char *symbol = string_format(w->c, "%s.%s.%s%s", w->contents->prefix, name, target->name,
                                       target->has_byte_dots ? ".vnni" : "");
    const KernelModule *kernels = schedule(ir, &target->machine);
    gpu_code_add(w->c, kernels, w->contents->cuda_archs, w->contents->use_cache);
    const CpuCode *code = cpu_compile(w->c, kernels, target, symbol, td_threads());
    VEC_EACH (object, code->objects) VEC_PUSH(w->c, w->objects, object);
    image_point_to_symbol(&w->image, at, symbol);
    return kernels->routines.count || !kernels->gpu_image;
}

static bool uses_op(const Block *block, Op op) {
    VEC_EACH (instr, block->instrs) {
        if (instr->kind == IR_OP && instr->op == op) return true;
        for (int i = 0; i < COUNT_OF(instr->blocks); i++)
            if (instr->blocks[i] && uses_op(instr->blocks[i], op)) return true;
    }
    return false;
}

static bool function_uses_op(const Function *f, Op op) {
    return uses_op(f->body, op) || (f->for_fewer && function_uses_op(f->for_fewer, op));
}

static void write_vnni_versions(Writer *w, ImagePlace at, const Lowered *f, const char *name,
                                int target_count) {
    const Function *ir = module_lower_for_byte_dots(f->executable.module, &f->executable);
    for (int i = 0; i < target_count; i++) {
        const CpuTarget *target = w->contents->targets.items[i];
        if (target->isa < ISA_AVX2) continue;
        write_entry(w, at + offsetof(Versions, vnni_entries) + target->isa * sizeof(EntryFunction),
                    ir, name, cpu_with_byte_dots(w->c, target, true));
    }
}

// Within a level, only `rsqrt` and products of small integers are best done in different ways.
static void write_versions(Writer *w, ImagePlace at, const Lowered *f, const char *name,
                           int target_count) {
    const Description *description = f->executable.description;
    image_point(&w->image, at + offsetof(Versions, description),
                image_add(&w->image, description, (size_t)description->bytes));
    for (int i = 0; i < target_count; i++) {
        const CpuTarget *target = cpu_with_byte_dots(w->c, w->contents->targets.items[i], false);
        ImagePlace entry = at + offsetof(Versions, entries) + target->isa * sizeof(EntryFunction);
        if (!write_entry(w, entry, f->ir, name, target)) return;
    }
    if (function_uses_op(f->ir, OP_DOT_PAIRS)) write_vnni_versions(w, at, f, name, target_count);
    if (target_count > 1 && function_uses_op(f->ir, OP_RSQRT))
        write_entry(w, at + offsetof(Versions, amd_entry), f->ir, name, cpu_target(w->c, "znver1"));
}

// A default is too little work to need more than the plainest processor.
static ImagePlace write_defaults(Writer *w, const ExportPlan *plan) {
    const Signature *function = plan_signature(plan);
    ImagePlace all = image_add(&w->image, NULL, function->parameters.count * sizeof(Versions));
    for (int i = 0; i < function->parameters.count; i++) {
        const char *name = string_format(w->c, "%s.default%d", function->name, i);
        if (plan->defaults[i].ir)
            write_versions(w, all + i * sizeof(Versions), &plan->defaults[i], name, 1);
    }
    return all;
}

static void write_string(Writer *w, ImagePlace at, const char *text) {
    image_point(&w->image, at, image_string(&w->image, text));
}

static void write_dense_form(Writer *w, ImagePlace at, const DensePlan *plan) {
    Image *image = &w->image;
    image_point(image, at + offsetof(DenseForm, steps),
                image_add(image, plan->steps.items, plan->steps.count * sizeof(SizeStep)));
    ImagePlace values =
        image_add(image, plan->values.items, plan->values.count * sizeof(DenseValue));
    image_point(image, at + offsetof(DenseForm, values), values);
    VEC_EACH (value, plan->values)
        write_string(w, values + value_at * sizeof value + offsetof(DenseValue, name), value.name);
    ImagePlace names = image_add(image, NULL, plan->parameters.count * sizeof(char *));
    image_point(image, at + offsetof(DenseForm, names), names);
    VEC_EACH (parameter, plan->parameters)
        write_string(w, names + parameter_at * sizeof(char *), parameter.name);
}

static void add_stubs(Writer *w, ImagePlace at, const ExportPlan *plan) {
    Stub dense = {.symbol = plan->dense_symbol, .callee = "td_dense_call_1", .description = at};
    VEC_EACH (parameter, plan->dense.parameters) {
        DType by_value = dtype_is_half(parameter.dtype) ? DT_F32 : parameter.dtype;
        VEC_PUSH(w->c, dense.parameters, parameter.is_address ? DT_PTR : by_value);
    }
    Stub handles = {.symbol = plan->handle_symbol, .callee = "td_handle_call_1", .description = at};
    for (int i = 0; i <= plan_signature(plan)->parameters.count; i++)
        VEC_PUSH(w->c, handles.parameters, DT_PTR);
    if (dense.symbol) VEC_PUSH(w->c, w->image.stubs, dense);
    if (handles.symbol) VEC_PUSH(w->c, w->image.stubs, handles);
}

static ImagePlace write_export(Writer *w, const ExportPlan *plan) {
    const Signature *function = plan_signature(plan);
    Export *export = NEW(w->c, Export);
    export->code.runtime_calls = RUNTIME_CALL_COUNT;
    export->dense.argument_count = plan->dense.parameters.count;
    export->dense.step_count = plan->dense.steps.count;
    export->dense.value_count = plan->dense.values.count;
    ImagePlace at = image_add(&w->image, export, sizeof *export);
    write_versions(w, at + offsetof(Export, code), &plan->function, function->name,
                   w->contents->targets.count);
    image_point(&w->image, at + offsetof(Export, defaults), write_defaults(w, plan));
    write_string(w, at + offsetof(Export, place), span_place(w->c, function->at));
    write_string(w, at + offsetof(Export, excerpt), span_excerpt(w->c, function->at));
    write_dense_form(w, at + offsetof(Export, dense), &plan->dense);
    add_stubs(w, at, plan);
    return at;
}

ObjectList library_objects(Compiler *c, const Contents *contents) {
    Writer w = {.c = c, .contents = contents, .image.c = c};
    int count = contents->exports.count;
    ImagePlace exports = image_add(&w.image, NULL, count * sizeof(Export *));
    VEC_EACH (plan, contents->exports)
        image_point(&w.image, exports + plan_at * sizeof(Export *), write_export(&w, &plan));
    w.image.root = image_add(&w.image, &(Library){NULL, count, contents->main, contents->device},
                             sizeof(Library));
    image_point(&w.image, w.image.root + offsetof(Library, exports), exports);
    if (contents->is_listed) w.image.root_symbol = TD_LIBRARY_SYMBOL;
    VEC_PUSH(c, w.objects, cpu_compile_image(&w.image, contents->targets.items[0]));
    return w.objects;
}

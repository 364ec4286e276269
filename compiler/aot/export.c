// Settles the types that a function is compiled for, since a library cannot wait for a call.
//
// A parameter has the type of its example, or else its declared one. If it has a default too, that
// becomes a function of its own, which the runtime calls when the argument is left out. A default
// whose parameter has neither type nor example may be needed at compile time, so it is built in.
#include "aot/export.h"

#include "driver/outline.h"

#include <string.h>

enum { MAX_LIST_LENGTH = 1 << 16 };

static FixedSize *find_size(const Request *request, const char *name) {
    for (int i = request->size_count - 1; name && i >= 0; i--)
        if (strcmp(request->sizes[i].name, name) == 0) return &request->sizes[i];
    return NULL;
}

// A copy of a declared type, in which each `list[T, L]` has the length that the request gives `L`.
static Tree *with_lengths(Compiler *c, const Request *request, const Tree *declared) {
    Tree *tree = compiler_copy(c, declared, sizeof *tree);
    memset(&tree->children, 0, sizeof tree->children);
    VEC_EACH (child, declared->children)
        VEC_PUSH(c, tree->children, with_lengths(c, request, child));
    FixedSize *length = tree->open_length ? find_size(request, tree->length_name) : NULL;
    if (!length) return tree;
    if (length->value > MAX_LIST_LENGTH)
        diag_fail(c, (Span){0}, "`%s` is a list's length, so it can be at most %d", length->name,
                  MAX_LIST_LENGTH);
    length->was_found = true;
    tree->open_length = false;
    for (int64_t i = 0; i < length->value; i++)
        VEC_PUSH(c, tree->children, with_lengths(c, request, declared->element));
    return tree;
}

static Tree *choose_outline(Compiler *c, const Request *request, int position) {
    Parameter parameter = request->function->parameters.items[position];
    const Datum *example = request->arguments ? request->arguments[position] : NULL;
    parameter.declared = with_lengths(c, request, parameter.declared);
    parameter.has_default &= outline_is_open(parameter.declared);
    return outline_argument(c, &parameter, example);
}

// Parameters from `defaulted` on take their defaults, if they have any.
static Lowered lower(Module *module, const Request *request, const Signature *function,
                     int defaulted) {
    Tree **outlines = NEW_ARRAY(module->c, Tree *, function->parameters.count);
    VEC_EACH (parameter, request->function->parameters)
        if (parameter_at < defaulted || !parameter.has_default)
            outlines[parameter_at] = choose_outline(module->c, request, parameter_at);
    Request own = *request;
    own.function = function;
    own.outlines = outlines;
    own.specialise = false;
    Lowered lowered;
    lowered.ir = module_lower(module, &own, &lowered.executable);
    return lowered;
}

ExportPlan plan_export(Module *module, const Request *request) {
    const Signature *function = request->function;
    int count = function->parameters.count;
    ExportPlan plan = {.function = lower(module, request, function, count),
                       .defaults = NEW_ARRAY(module->c, Lowered, count)};
    for (int i = 0; i < count; i++) {
        if (!function->parameters.items[i].has_default || !plan.function.executable.outlines[i])
            continue;
        plan.defaults[i] = lower(module, request, program_default(module->program, function, i), i);
    }
    plan.dense = plan_dense_form(module->c, &plan.function.executable);
    return plan;
}

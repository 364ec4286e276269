// tdc compile -o: a library of the exported functions, or an executable of those and `main`. With
// --entry, it holds that function alone. An operand is an example for each parameter of its name.
#include "cli/invocation.h"

#include "aot/aot.h"
#include "cli/argument.h"
#include "driver/describe.h"

#include <string.h>

typedef struct {
    Invocation invocation;
    Order order;
    VEC(const Description *) signatures; // For each request.
} Shipment;

static void add_function(Shipment *s, const Signature *function) {
    Compiler *c = s->invocation.module->c;
    const Options *options = s->invocation.options;
    if (strcmp(function->name, "main") == 0) s->order.main = s->order.requests.count;
    Request request = {.function = function,
                       .arguments = NEW_ARRAY(c, Datum *, function->parameters.count),
                       .sizes = options->sizes,
                       .size_count = options->size_count,
                       // An executable's --device can choose another.
                       .has_gpu = options->device.type == TD_DEVICE_CUDA &&
                                  s->order.kind != PRODUCT_EXECUTABLE,
                       .gpu = options->device.index};
    VEC_PUSH(c, s->signatures, describe_signature(c, function, NULL));
    VEC_PUSH(c, s->order.requests, request);
}

static void check_operand(const Shipment *s, const char *operand) {
    VEC_EACH (request, s->order.requests) {
        VEC_EACH (parameter, request.function->parameters)
            if (operand_names(operand, parameter.declared->field)) return;
    }
    diag_fail(s->invocation.module->c, (Span){0},
              "no function that is compiled has a parameter `%.*s`", (int)strcspn(operand, "="),
              operand);
}

static void choose_functions(void *data) {
    Shipment *s = data;
    const Module *module = s->invocation.module;
    const Options *options = s->invocation.options;
    bool wants_main = s->order.kind == PRODUCT_EXECUTABLE;
    VEC_EACH (function, module->functions) {
        bool is_main = strcmp(function->name, "main") == 0;
        if (options->entry ? strcmp(function->name, options->entry) == 0
                           : function->is_exported || (wants_main && is_main))
            add_function(s, function);
    }
    if (s->order.requests.count == 1) s->order.main = 0;
    if (!s->order.requests.count) {
        Diagnostic *d =
            diag_new(module->c, (Span){0}, "`%s` %sexports no function", module->source->name,
                     wants_main ? "has no function `main`, and " : "");
        diag_hint(module->c, d, "write `export fn`, or choose one with --entry");
        diag_raise(module->c, d);
    }
    for (int i = 1; i < options->operand_count; i++) check_operand(s, options->operands[i]);
}

static bool build(Shipment *s, Product *product) {
    Module *module = s->invocation.module;
    const Options *options = s->invocation.options;
    if (options->entry && !module_function(module, options->entry)) return false;
    if (!module_try(module, choose_functions, s)) return false;
    VEC_EACH (request, s->order.requests) {
        if (!arguments_read(options, s->signatures.items[request_at], (Datum **)request.arguments))
            return false;
    }
    return aot_build(module, &s->order, product);
}

Status compile_to_file(const Options *options) {
    Shipment s = {.invocation.options = options};
    s.order = (Order){.path = options->output,
                      .cpu = options->cpu,
                      .cuda_archs = options->cuda_archs,
                      .device = options->device,
                      .use_cache = options->use_cache,
                      .main = -1};
    if (!product_kind(options->output, &s.order.kind))
        return usage_error(
            options->command,
            "-o takes a .so, a .a, or an executable's name without an extension, not `%s`",
            options->output);
    Product product;
    Status status = invocation_load(&s.invocation);
    if (status == STATUS_OK && !build(&s, &product)) status = report_last_error();
    if (status == STATUS_OK) status = invocation_check_sizes(&s.invocation);
    if (status == STATUS_OK && !aot_write(&s.order, &product)) status = report_last_error();
    VEC_EACH (request, s.order.requests) {
        for (int i = 0; i < request.function->parameters.count; i++)
            td_datum_free(request.arguments[i]);
    }
    invocation_free(&s.invocation);
    return status;
}

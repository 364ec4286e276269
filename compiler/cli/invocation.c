// The steps from a file and its operands to a call.
#include "cli/invocation.h"

#include "cli/argument.h"
#include "driver/describe.h"
#include "driver/outline.h"
#include "driver/warm_up.h"

Status invocation_load(Invocation *invocation) {
    const Options *options = invocation->options;
    double start = td_seconds();
    invocation->module =
        module_from_file(options->operands[0], outline_device_kind(options->device));
    invocation->compile_seconds += td_seconds() - start;
    return invocation->module ? STATUS_OK : report_last_error();
}

typedef struct {
    Invocation *invocation;
    const Description *description;
    const char *place, *excerpt;
} Callee;

static void describe(void *data) {
    Callee *callee = data;
    Compiler *c = callee->invocation->module->c;
    const Signature *function = callee->invocation->request.function;
    callee->description = describe_signature(c, function, NULL);
    callee->place = span_place(c, function->at);
    callee->excerpt = span_excerpt(c, function->at);
    callee->invocation->arguments = NEW_ARRAY(c, Datum *, function->parameters.count);
}

static bool read_arguments(Invocation *invocation) {
    const Options *options = invocation->options;
    bool will_call = options->command->member != FOR_COMPILE;
    Callee callee = {.invocation = invocation};
    return module_try(invocation->module, describe, &callee) &&
           arguments_check_names(options, callee.description, callee.place, callee.excerpt) &&
           (!will_call || arguments_check_complete(options, callee.description)) &&
           arguments_read(options, callee.description, invocation->arguments);
}

static void free_arguments(Invocation *invocation) {
    for (int i = 0; invocation->arguments && i < invocation->request.function->parameters.count;
         i++)
        td_datum_free(invocation->arguments[i]);
    invocation->arguments = NULL;
}

Status invocation_bind(Invocation *invocation, const Signature *function) {
    const Options *options = invocation->options;
    free_arguments(invocation);
    Request *request = &invocation->request;
    *request = options_request(options);
    request->function = function;
    request->specialise = !options->dynamic;
    request->sizes = options->sizes;
    request->size_count = options->size_count;
    if (!read_arguments(invocation)) return report_last_error();
    request->arguments = invocation->arguments;
    return STATUS_OK;
}

Status invocation_check_sizes(const Invocation *invocation) {
    const Options *options = invocation->options;
    for (int i = 0; i < options->size_count; i++) {
        if (options->sizes[i].was_found) continue;
        td_fail("no parameter has a size called `%s`", options->sizes[i].name);
        return report_bare_error();
    }
    return STATUS_OK;
}

static Status compile(Invocation *invocation) {
    double start = td_seconds();
    invocation->executable = module_compile(invocation->module, &invocation->request);
    invocation->compile_seconds += td_seconds() - start;
    return invocation->executable ? invocation_check_sizes(invocation) : report_last_error();
}

Status invocation_prepare(Invocation *invocation) {
    const Options *options = invocation->options;
    Status status = result_check_path(options);
    if (status == STATUS_OK) warm_up_begin();
    if (status == STATUS_OK) status = invocation_load(invocation);
    if (status == STATUS_OK) status = require_device(options);
    if (status != STATUS_OK) return status;
    const Signature *function =
        module_function(invocation->module, options->entry ? options->entry : "main");
    status = function ? invocation_bind(invocation, function) : report_last_error();
    if (status == STATUS_OK) status = compile(invocation);
    return status == STATUS_OK ? result_check_type(options, invocation->executable->description)
                               : status;
}

Status invocation_call(Invocation *invocation, Call *call, Datum **result) {
    double start = td_seconds();
    *result = executable_call(invocation->executable, invocation->arguments, call);
    invocation->call_seconds = td_seconds() - start;
    return *result ? result_write(invocation->options, result) : report_last_error();
}

void invocation_free(Invocation *invocation) {
    free_arguments(invocation);
    executable_free(invocation->executable);
    module_free(invocation->module);
}

// Matches NAME=VALUE operands to parameters. An argument's fault is shown at its parameter.
#include "cli/invocation.h"

#include "base/text.h"
#include "cli/argument.h"
#include "runtime/file.h"

#include <string.h>

Status invocation_load(Invocation *invocation) {
    const Options *options = invocation->options;
    double start = td_seconds();
    invocation->module = module_from_file(options->operands[0], options->device);
    invocation->compile_seconds += td_seconds() - start;
    return invocation->module ? STATUS_OK : report_last_error();
}

static _Noreturn void raise_last_error(Compiler *c, Span at) {
    const char *message = td_last_error(), *line_end = strchrnul(message, '\n');
    Diagnostic *d = diag_new(c, at, "%.*s", (int)(line_end - message), message);
    if (*line_end) diag_hint(c, d, "%s", line_end + 1);
    diag_raise(c, d);
}

static int find_parameter(Compiler *c, const Signature *function, const char *name) {
    int count = function->parameters.count;
    const char **names = NEW_ARRAY(c, const char *, count);
    for (int i = 0; i < count; i++) {
        names[i] = function->parameters.items[i].declared->field;
        if (strcmp(names[i], name) == 0) return i;
    }
    Diagnostic *d = diag_new(c, function->at, "`%s` has no parameter `%s`", function->name, name);
    const char *nearest = string_nearest(name, names, count);
    if (nearest) diag_hint(c, d, "did you mean `%s`?", nearest);
    diag_raise(c, d);
}

static _Noreturn void raise_missing(Compiler *c, const Parameter *parameter) {
    const Tree *declared = parameter->declared;
    const char *example = "VALUE";
    if (declared->kind == TREE_TENSOR && declared->rank) example = "FILE.npy";
    if (declared->kind == TREE_STRUCT) example = "FILE.safetensors";
    Diagnostic *d = diag_new(c, parameter->at, "missing argument `%s`", declared->field);
    diag_hint(c, d, "give it on the command line, as `%s=%s`", declared->field, example);
    diag_raise(c, d);
}

static void read_arguments(void *data) {
    Invocation *invocation = data;
    const Options *options = invocation->options;
    const Signature *function = invocation->request.function;
    Compiler *c = invocation->module->c;
    int count = function->parameters.count;
    const char **values = NEW_ARRAY(c, const char *, count);
    for (int i = 1; i < options->operand_count; i++) {
        const char *operand = options->operands[i], *equals = strchr(operand, '=');
        const char *name = string_copy(c, operand, (size_t)(equals - operand));
        values[find_parameter(c, function, name)] = equals + 1;
    }
    const Parameter *parameters = function->parameters.items;
    bool will_call = options->command->member != FOR_COMPILE;
    for (int i = 0; will_call && i < count; i++) {
        if (!values[i] && !parameters[i].has_default) raise_missing(c, &parameters[i]);
    }
    invocation->arguments = NEW_ARRAY(c, Datum *, count);
    for (int i = 0; i < count; i++) {
        if (!values[i]) continue;
        const Tree *declared = parameters[i].declared;
        invocation->arguments[i] = argument_from_text(declared->field, declared, values[i]);
        if (!invocation->arguments[i]) raise_last_error(c, parameters[i].at);
    }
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
    invocation->request = (Request){.function = function,
                                    .specialise = !options->dynamic,
                                    .sizes = options->sizes,
                                    .size_count = options->size_count,
                                    .cpu = options->cpu,
                                    .use_cache = options->use_cache};
    if (!module_try(invocation->module, read_arguments, invocation)) return report_last_error();
    invocation->request.arguments = invocation->arguments;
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

static Status check_output_path(const Options *options) {
    if (td_file_format(options->output) == FILE_UNKNOWN)
        return usage_error(options->command, "-o takes a .npy or .safetensors file, not `%s`",
                           options->output);
    return td_file_can_replace(options->output) ? STATUS_OK : report_bare_error();
}

static Status check_output_type(const Invocation *invocation) {
    const char *path = invocation->options->output, *name = invocation->request.function->name;
    const Tree *result = invocation->executable->entry.result;
    if (!result || result->kind == TREE_NONE) {
        td_fail("`%s` returns nothing to write to `%s`", name, path);
    } else if (result->children.count && td_file_format(path) == FILE_NPY) {
        td_fail("`%s` returns a tree, but `%s` can hold only one tensor\n"
                "write it to a .safetensors file",
                name, path);
    } else {
        return STATUS_OK;
    }
    return report_bare_error();
}

static Status compile(Invocation *invocation) {
    double start = td_seconds();
    invocation->executable = module_compile(invocation->module, &invocation->request);
    invocation->compile_seconds += td_seconds() - start;
    return invocation->executable ? invocation_check_sizes(invocation) : report_last_error();
}

Status invocation_prepare(Invocation *invocation) {
    const Options *options = invocation->options;
    Status status = options->output ? check_output_path(options) : STATUS_OK;
    if (status == STATUS_OK) status = invocation_load(invocation);
    if (status != STATUS_OK) return status;
    const Signature *function =
        module_function(invocation->module, options->entry ? options->entry : "main");
    status = function ? invocation_bind(invocation, function) : report_last_error();
    if (status == STATUS_OK) status = compile(invocation);
    return status == STATUS_OK && options->output ? check_output_type(invocation) : status;
}

Status invocation_call(Invocation *invocation, Call *call, Datum **result) {
    const char *output = invocation->options->output;
    *result = executable_call(invocation->executable, invocation->arguments, call);
    if (!*result) return report_last_error();
    // If what the program printed cannot be written, it has failed, and must leave the file alone.
    Status status = flush_output();
    if (status != STATUS_OK) return status;
    return !output || td_file_write_datum(output, *result) ? STATUS_OK : report_bare_error();
}

void invocation_free(Invocation *invocation) {
    free_arguments(invocation);
    executable_free(invocation->executable);
    module_free(invocation->module);
}

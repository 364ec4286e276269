// Matches NAME=VALUE operands to parameters. An argument's fault is shown at its parameter.
#include "cli/argument.h"

#include "base/text.h"
#include "runtime/move.h"

#include <stdlib.h>
#include <string.h>

bool operand_names(const char *operand, const char *name) {
    size_t length = strlen(name);
    return strncmp(operand, name, length) == 0 && operand[length] == '=';
}

// The text that is given for a parameter, or NULL.
static const char *value_for(const Options *options, const ParameterForm *parameter) {
    const char *name = td_parameter_name(parameter);
    for (int i = 1; i < options->operand_count; i++) {
        if (operand_names(options->operands[i], name))
            return options->operands[i] + strlen(name) + 1;
    }
    return NULL;
}

static bool check_name(const Description *function, const char *operand) {
    int count = function->parameter_count;
    const char *names[count + 1];
    for (int i = 0; i < count; i++) {
        names[i] = td_parameter_name(td_parameter(function, i));
        if (operand_names(operand, names[i])) return true;
    }
    char *name = strndup(operand, strcspn(operand, "="));
    if (!name) return td_fail_out_of_memory();
    td_fail("`%s` has no parameter `%s`", (const char *)td_follow(&function->name), name);
    const char *nearest = string_nearest(name, names, count);
    if (nearest) td_fail("%s\ndid you mean `%s`?", td_last_error(), nearest);
    free(name);
    return false;
}

bool arguments_check_names(const Options *options, const Description *function, const char *place,
                           const char *excerpt) {
    for (int i = 1; i < options->operand_count; i++) {
        if (!check_name(function, options->operands[i])) return td_error_place(place, excerpt);
    }
    return true;
}

bool arguments_check_complete(const Options *options, const Description *function) {
    for (int i = 0; i < function->parameter_count; i++) {
        const ParameterForm *parameter = td_parameter(function, i);
        if (parameter->flags & TD_PARAMETER_OPTIONAL || value_for(options, parameter)) continue;
        const Form *declared = td_follow(&parameter->declared);
        const char *name = td_parameter_name(parameter), *example = "VALUE";
        if (declared->kind == TD_KIND_TENSOR && declared->rank) example = "FILE.npy";
        if (declared->kind == TD_KIND_STRUCT) example = "FILE.safetensors";
        td_fail("missing argument `%s`\ngive it on the command line, as `%s=%s`", name, name,
                example);
        return td_parameter_blame(parameter);
    }
    return true;
}

// A compiled function has settled an element type that its declaration leaves open.
static const Form *form_to_read(const ParameterForm *parameter) {
    const Form *declared = td_follow(&parameter->declared), *given = td_follow(&parameter->given);
    return given && given->kind == TD_KIND_TENSOR && !given->is_declared ? given : declared;
}

// Where a tensor goes: to where its type says, or else, unless it is a scalar, to the default
// device.
static Device home_for(const Options *options, const Form *form, const Datum *tensor) {
    if (!form->any_device) return td_device_settled(form->device);
    return tensor->tensor.rank ? td_device_settled(options->device) : td_cpu();
}

// An example for `tdc compile` is never read, so it only claims to lie on a GPU.
static bool place(const Options *options, const Form *form, Datum **argument) {
    Datum *datum = *argument;
    for (int i = 0; i < datum->count; i++)
        if (!place(options, declared_child(form, i), &datum->children[i])) return false;
    if (datum->kind != DATUM_TENSOR || datum->is_number) return true;
    Device home = home_for(options, form, datum);
    if (options->command->member == FOR_COMPILE) datum->device = home;
    if (home.type == datum->device.type) return true;
    Datum *moved = td_datum_copy(datum, home.index);
    if (!moved) return false;
    moved->field = datum->field;
    datum->field = NULL;
    td_datum_free(datum);
    *argument = moved;
    return true;
}

bool arguments_read(const Options *options, const Description *function, Datum **arguments) {
    for (int i = 0; i < function->parameter_count; i++) {
        const ParameterForm *parameter = td_parameter(function, i);
        const char *text = value_for(options, parameter);
        if (!text) continue;
        arguments[i] =
            argument_from_text(td_parameter_name(parameter), form_to_read(parameter), text);
        const Form *placed = td_follow(parameter->given ? &parameter->given : &parameter->declared);
        if (!arguments[i] || !place(options, placed, &arguments[i]))
            return td_parameter_blame(parameter);
    }
    return true;
}

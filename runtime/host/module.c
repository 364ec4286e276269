// Listing a module's functions and their types, all read from descriptions; and calling them.
#include "runtime/module.h"

#include "runtime/error.h"

#include <string.h>

void td_module_free(td_module *module) {
    if (module) module->destroy(module);
}

int td_module_function_count(const td_module *module) { return module ? module->count : 0; }

td_function *td_module_function(const td_module *module, int position) {
    bool exists = position >= 0 && position < td_module_function_count(module);
    return exists ? module->functions[position] : NULL;
}

td_status td_module_find(const td_module *module, const char *name, td_function **out) {
    TD_REQUIRE_OUT(out);
    TD_REQUIRE(module);
    TD_REQUIRE(name);
    for (int i = 0; i < module->count; i++) {
        if (strcmp(td_function_name(module->functions[i]), name) != 0) continue;
        *out = module->functions[i];
        return TD_OK;
    }
    return TD_REFUSE(TD_ERROR_NOT_FOUND, "`%s` has no function `%s`", module->name, name);
}

const char *td_function_name(const td_function *function) {
    return function ? td_follow(&function->description->name) : NULL;
}

const char *td_function_signature(const td_function *function) {
    return function ? td_follow(&function->description->signature) : NULL;
}

const char *td_function_result_text(const td_function *function) {
    return function ? td_follow(&function->description->result_text) : NULL;
}

bool td_function_is_exported(const td_function *function) {
    return function && function->description->is_exported;
}

int td_function_parameter_count(const td_function *function) {
    return function ? function->description->parameter_count : 0;
}

static const ParameterForm *parameter_at(const td_function *function, int position) {
    bool exists = position >= 0 && position < td_function_parameter_count(function);
    return exists ? td_parameter(function->description, position) : NULL;
}

const char *td_function_parameter_name(const td_function *function, int position) {
    const ParameterForm *parameter = parameter_at(function, position);
    return parameter ? td_parameter_name(parameter) : NULL;
}

unsigned td_function_parameter_flags(const td_function *function, int position) {
    const ParameterForm *parameter = parameter_at(function, position);
    return parameter ? parameter->flags : 0;
}

const td_type *td_function_parameter_type(const td_function *function, int position) {
    const ParameterForm *parameter = parameter_at(function, position);
    return parameter ? td_follow(&parameter->declared) : NULL;
}

const char *td_type_text(const td_type *type) {
    if (!type) return NULL;
    return type->text ? td_follow(&type->text) : "";
}

td_kind td_type_kind(const td_type *type) { return type ? (td_kind)type->kind : TD_KIND_NONE; }
td_dtype td_type_dtype(const td_type *type) { return type ? (td_dtype)type->dtype : TD_ANY_DTYPE; }
int td_type_rank(const td_type *type) { return type ? type->rank : 0; }
int td_type_count(const td_type *type) { return type ? type->count : 0; }

const td_type *td_type_item(const td_type *type, int position) {
    if (!type || position < 0 || (type->count >= 0 && position >= type->count)) return NULL;
    return td_form_children(type) + (type->count < 0 ? 0 : position);
}

const char *td_type_field(const td_type *type, int position) {
    const td_type *item = td_type_item(type, position);
    return item && type->kind == TD_KIND_STRUCT ? td_follow(&item->field) : NULL;
}

td_status td_check_argument_list(td_value *const *arguments, int count) {
    if (count < 0) return TD_REFUSE(TD_ERROR_ARGUMENT, "the `count` of arguments is %d", count);
    if (arguments || !count) return TD_OK;
    return TD_REFUSE(TD_ERROR_ARGUMENT, "`arguments` is NULL, but `count` is %d", count);
}

td_status td_call(td_function *function, td_value *const *arguments, int count, td_value **out) {
    if (out) *out = NULL;
    TD_REQUIRE(function);
    td_status status = td_check_argument_list(arguments, count);
    return status ? status : function->call(function, arguments, count, NULL, out);
}

td_status td_call_into(td_function *function, td_value *const *arguments, int count,
                       td_value *destination) {
    TD_REQUIRE(function);
    TD_REQUIRE(destination);
    td_status status = td_check_argument_list(arguments, count);
    return status ? status : function->call(function, arguments, count, destination, NULL);
}

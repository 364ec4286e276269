// A library's header: the text of td/runtime.h, so that it stands alone, and then each function in
// both forms, under its td signature and the comment that stood above it.
#include "aot/export.h"

#include "aot/c_text.h"
#include "aot/embedded.h"

#include <string.h>

enum { COLUMNS = 100 };

// Dense forms are named first, so that `f_call` keeps its name even beside an `f`.
void name_exports(Compiler *c, ExportList exports, const char *prefix) {
    NameScope scope = {0};
    for (ExportPlan *plan = exports.items; plan < exports.items + exports.count; plan++) {
        const char *name = string_format(c, "%s_%s", prefix, plan_signature(plan)->name);
        if (!plan->dense.obstacle) plan->dense_symbol = c_function_name(c, &scope, name);
    }
    for (ExportPlan *plan = exports.items; plan < exports.items + exports.count; plan++) {
        const char *name = string_format(c, "%s_%s_call", prefix, plan_signature(plan)->name);
        plan->handle_symbol = c_function_name(c, &scope, name);
    }
}

static void append_td_comment(Compiler *c, Text *out, const Signature *function) {
    const char *comment = span_comment_above(c, function->at);
    if (*comment) text_printf(c, out, "\n\n%.*s", (int)strlen(comment) - 1, comment);
}

static void append_restrictions(Compiler *c, Text *out, const Executable *e) {
    const char *gap = "\n\n";
    for (int i = 0; i < e->function->parameters.count; i++) {
        if (e->outlines[i]) continue;
        text_printf(c, out, "%s`%s` always has its default.", gap,
                    e->function->parameters.items[i].declared->field);
        gap = "\n";
    }
    NameScope told = {0};
    VEC_EACH (param, e->entry.function->body->params) {
        if (e->fixed[param_at] < 0 || c_scope_has(&told, param->name)) continue;
        VEC_PUSH(c, told, param->name);
        text_printf(c, out, "%s%s must be %lld.", gap, param->name, (long long)e->fixed[param_at]);
        gap = "\n";
    }
}

// C has no 16-bit floats. One that goes by value is a `float`, and one in memory is its bits.
static const char *c_type(DType t, bool is_address) {
    static const char *const names[] = {
        [DT_BOOL] = "bool",   [DT_U8] = "uint8_t",  [DT_I8] = "int8_t",    [DT_I16] = "int16_t",
        [DT_I32] = "int32_t", [DT_I64] = "int64_t", [DT_U32] = "uint32_t", [DT_U64] = "uint64_t",
        [DT_F32] = "float",   [DT_F64] = "double",  [DT_STR] = "char"};
    if (dtype_is_half(t)) return is_address ? "uint16_t" : "float";
    return names[t];
}

typedef VEC(const char *) Declarations;

static void append_prototype(Compiler *c, Text *out, const char *symbol, Declarations parameters) {
    size_t line = out->length;
    text_printf(c, out, "td_status %s(%s", symbol, parameters.count ? "" : "void");
    VEC_EACH (parameter, parameters) {
        bool is_full = out->length - line + strlen(parameter) + sizeof ", );" - 1 > COLUMNS;
        if (parameter_at) text_printf(c, out, is_full ? ",\n" : ", ");
        if (parameter_at && is_full) line = out->length;
        text_printf(c, out, "%s%s", line == out->length ? "    " : "", parameter);
    }
    text_printf(c, out, ");\n");
}

static Declarations declare_dense(Compiler *c, const DensePlan *plan, Text *comment) {
    NameScope scope = {0};
    Declarations declarations = {0};
    const char *gap = "\n\n";
    VEC_EACH (p, plan->parameters) {
        bool is_pointer = p.is_address || p.dtype == DT_STR;
        const char *name = c_parameter_name(c, &scope, p.name);
        VEC_PUSH(c, declarations,
                 string_format(c, "%s%s %s%s", is_pointer && !p.is_written ? "const " : "",
                               c_type(p.dtype, p.is_address), is_pointer ? "*" : "", name));
        if (!p.shape) continue;
        text_printf(c, comment, "%s`%s` receives %s.", gap, name, p.shape);
        gap = "\n";
    }
    if (plan->obstacle) text_printf(c, comment, "\n\nIt has no dense form: %s.", plan->obstacle);
    return declarations;
}

static Declarations declare_handles(Compiler *c, const Signature *function) {
    NameScope scope = {0};
    Declarations declarations = {0};
    VEC_EACH (parameter, function->parameters) {
        const char *name = c_parameter_name(c, &scope, parameter.declared->field);
        VEC_PUSH(c, declarations, string_format(c, "td_value *%s", name));
    }
    VEC_PUSH(c, declarations,
             string_format(c, "td_value **%s", c_parameter_name(c, &scope, "out")));
    return declarations;
}

static void append_function(Compiler *c, Text *out, const ExportPlan *plan) {
    const Executable *e = &plan->function.executable;
    Text comment = {0};
    text_printf(c, &comment, "%s", (const char *)td_follow(&e->description->signature));
    append_td_comment(c, &comment, e->function);
    append_restrictions(c, &comment, e);
    Declarations dense = declare_dense(c, &plan->dense, &comment);
    text_printf(c, out, "\n");
    c_comment(c, out, text_string(&comment));
    if (plan->dense_symbol) append_prototype(c, out, plan->dense_symbol, dense);
    append_prototype(c, out, plan->handle_symbol, declare_handles(c, e->function));
}

static const char forms[] =
    "The library's functions. Any number of threads may call them at once. After a failure,\n"
    "td_last_error() says why.\n"
    "\n"
    "A dense form takes row-major CPU data: the arguments, then the sizes in order of first use,\n"
    "then the caller's memory for the results. What it writes must not overlap anything else\n"
    "that it is given. An f16 or bf16 in memory is its 16 bits.\n"
    "\n"
    "A form whose name ends in `_call` takes handles, as td_call does: NULL stands for a\n"
    "parameter's default, and the caller releases the result.";

const char *header_text(Compiler *c, ExportList exports, const char *prefix, const char *remarks) {
    Text out = {0};
    c_comment(c, &out, remarks);
    text_printf(c, &out, "#ifndef TD_LIBRARY_%s_H\n#define TD_LIBRARY_%s_H\n\n", prefix, prefix);
    text_append(c, &out, embedded_header, (size_t)(embedded_header_end - embedded_header));
    text_printf(c, &out, "\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n");
    c_comment(c, &out, forms);
    VEC_EACH (plan, exports) append_function(c, &out, &plan);
    text_printf(c, &out, "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
    return text_string(&out);
}

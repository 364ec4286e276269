// The error for a name that nothing defines, with the likeliest thing that was meant.
#include "elaborate/internal.h"

// What td writes for a name from Python, NumPy or PyTorch, or NULL.
static const char *own_spelling(const char *name) {
    static const struct {
        const char *theirs, *ours;
    } spellings[] = {
        {"True", "true"},          {"False", "false"},
        {"None", "none"},          {"int", "i64"},
        {"float", "f32"},          {"double", "f64"},
        {"int32", "i32"},          {"int64", "i64"},
        {"uint8", "u8"},           {"float16", "f16"},
        {"float32", "f32"},        {"float64", "f64"},
        {"bfloat16", "bf16"},      {"array", "tensor"},
        {"astype", "to"},          {"var", "variance"},
        {"clamp", "clip"},         {"cat", "concat"},
        {"concatenate", "concat"}, {"expand_dims", "unsqueeze"},
        {"permute", "transpose"},  {"view", "reshape"},
        {"ravel", "flatten"},      {"pow", "**"},
        {"power", "**"},
    };
    for (int i = 0; i < COUNT_OF(spellings); i++)
        if (same_name(spellings[i].theirs, name)) return spellings[i].ours;
    return NULL;
}

// A hint that names the member of `nn` that is `name`, or with `is_exact` false is near it; or "".
static const char *suggestion_from_nn(Elab *e, const char *name, bool is_exact) {
    VEC(const char *) names = {0};
    const char *found = NULL;
    VEC_EACH (g, library_module(e->program, "nn")->globals) {
        if (is_hidden(g)) continue;
        VEC_PUSH(e->c, names, g->name.text);
        if (same_name(g->name.text, name)) found = name;
    }
    if (!found && !is_exact) found = string_nearest(name, names.items, names.count);
    if (!found) return "";
    return words(e, "\ndid you mean `nn.%s`?%s", found,
                 module_global(e->scope.module, "nn") ? "" : " It needs `import nn`");
}

static const char *suggestion_in_scope(Elab *e, const char *name) {
    VEC(const char *) names = {0};
    for (const Binding *b = e->scope.bindings; b; b = b->outer) VEC_PUSH(e->c, names, b->name);
    VEC_EACH (g, e->scope.module->globals) VEC_PUSH(e->c, names, g->name.text);
    VEC_EACH (g, core_module(e->program)->globals)
        if (!is_hidden(g)) VEC_PUSH(e->c, names, g->name.text);
    Words builtins = builtin_names(e->c);
    VEC_EACH (builtin, builtins) VEC_PUSH(e->c, names, builtin);
    return suggestion(e, name, names.items, names.count);
}

void fail_unknown_name(Elab *e, Name name, const char *hint) {
    point_at(e, name.at);
    if (is_library_module(name.text))
        fail(e, "unknown name `%s`\nadd `import %s` to the file", name.text, name.text);
    static const char *const packages[] = {"np", "numpy", "jnp", "torch", "math"};
    for (int i = 0; i < COUNT_OF(packages); i++)
        if (same_name(packages[i], name.text))
            fail(e,
                 "unknown name `%s`\nthe library needs no prefix: write `exp(x)`, not `%s.exp(x)`",
                 name.text, name.text);
    const char *best = "", *ours = own_spelling(name.text);
    if (!hint)
        best = ours ? words(e, "\nin td it is `%s`", ours) : suggestion_from_nn(e, name.text, true);
    if (!*best) best = suggestion_in_scope(e, name.text);
    if (!*best) best = hint ? hint : suggestion_from_nn(e, name.text, false);
    fail(e, "unknown name `%s`%s", name.text, best);
}

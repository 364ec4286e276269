// Printing, strings, assertions and files.
#include "elaborate/call.h"
#include "elaborate/type.h"

static const Val *builtin_print(Elab *e, ValList arguments) {
    check_may_have_effects(e, "print");
    Message line = {.is_for_run_time = true};
    for (int i = 0; i < arguments.count; i++)
        message_add(e, &line, i ? " %n" : "%n", arguments.items[i]);
    device_run_on(e, NULL);
    ir_print(e->b, text_string(&line.text), line.values);
    return &none_val;
}

static const Val *builtin_str(Elab *e, ValList arguments) {
    const Val *x = arguments.items[0];
    if (x->kind == VAL_STRING) return x;
    Message text = {.is_for_run_time = true};
    message_add_value(e, &text, x);
    if (!text.values.count) return val_text(e, words(e, "%n", x));
    device_run_on(e, NULL);
    return val_string(e, ir_format(e->b, text_string(&text.text), text.values));
}

static const Val *builtin_assert(Elab *e, ValList arguments) {
    const Val *condition = as_condition(e, arguments.items[0]), *reason = arguments.items[1];
    Message message = {.is_for_run_time = true};
    message_add(e, &message, "assertion failed");
    if (is_given(reason)) message_add(e, &message, ": %n", reason);
    device_run_on(e, NULL);
    message_check(e, &message, condition->ir);
    return &none_val;
}

static Value *as_path(Elab *e, const Val *path) {
    if (path->kind != VAL_STRING) fail(e, "a path must be a string, but this is %v", path);
    check_may_have_effects(e, "use files");
    device_run_on(e, NULL);
    return path->ir;
}

static const Val *builtin_load(Elab *e, ValList arguments) {
    Val *file = val_new(e, VAL_FILE);
    file->ir = as_path(e, arguments.items[0]);
    return file;
}

static const Val *load_leaf(Elab *e, Tree *leaf, const char *key, void *path) {
    if (leaf->kind != TREE_TENSOR)
        fail(e, "a file holds only tensors, so `load` cannot read a %s", leaf->type_text);
    DeviceVar *device = device_open(e);
    device_run_on(e, device);
    return val_tensor(e, ir_load(e->b, path, key, leaf->dtype, leaf->rank), device);
}

const Val *load_as(Elab *e, const Val *file, const Expr *type) {
    Tree *outline = outline_of_type(e, type);
    if (!outline_is_complete(outline))
        fail(e, "`load` needs every element type, rank and list length, but %s leaves one open",
             outline->type_text);
    return value_of_outline(e, outline, outline, "", load_leaf, file->ir);
}

static void add_saved(Elab *e, const Val *v, const char *key, ValueList *saved) {
    if (v->kind == VAL_NONE) return;
    if (is_tree(v) && !(v->items.count && is_numeric(v) && element_of(e, v).is_weak)) {
        for (int i = 0; i < v->items.count; i++)
            add_saved(e, v->items.items[i],
                      words(e, "%s%s%s", key, *key ? "." : "", item_name(e, v, i)), saved);
        return;
    }
    if (!is_numeric(v))
        fail(e, "a file holds only tensors, so `save` cannot write %v%s", v,
             v->kind == VAL_GENERATOR ? "\nsave what `get_rng_state(generator=...)` gives" : "");
    VEC_PUSH(e->c, *saved, ir_string(e->b, key));
    VEC_PUSH(e->c, *saved, as_strong_tensor(e, v)->ir);
}

static const Val *builtin_save(Elab *e, ValList arguments) {
    Value *path = as_path(e, arguments.items[0]);
    ValueList saved = {0};
    add_saved(e, arguments.items[1], "", &saved);
    device_run_on(e, NULL);
    ir_save(e->b, path, saved);
    return &none_val;
}

static const Val *builtin_exists(Elab *e, ValList arguments) {
    return val_tensor(e, ir_exists(e->b, as_path(e, arguments.items[0])), NULL);
}

const Builtin io_builtins[] = {
    {"print", builtin_print, 0, {0}, true},
    {"str", builtin_str, 1, {"x"}, false},
    {"assert", builtin_assert, 1, {"condition", "message"}, false},
    {"load", builtin_load, 1, {"path"}, false},
    {"save", builtin_save, 2, {"path", "value"}, false},
    {"exists", builtin_exists, 1, {"path"}, false},
    {0},
};

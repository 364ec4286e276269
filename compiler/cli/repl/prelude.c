// Binds again the names that a statement mentions. Each tensor is a parameter whose sizes are
// constants, and trees are rebuilt around them, so that a value has the very type that it had.
#include "cli/repl/repl.h"

#include <string.h>

typedef struct {
    Compiler *c;
    const Session *session;
    Prelude prelude;
} Writer;

static bool mentions(const char *text, const char *name) {
    for (const char *at = text; (at = strstr(at, name)); at++)
        if ((at == text || !is_in_word(at[-1])) && !is_in_word(at[strlen(name)])) return true;
    return false;
}

static const char *struct_spelling(const Writer *w, const char *name) {
    const char *spelling = session_struct_spelling(w->c, w->session, name);
    if (spelling) return spelling;
    diag_fail(w->c, (Span){0}, "a value holds the struct `%s`: import its module to use it here",
              name);
}

static void write_leaf(Writer *w, Datum *leaf, const char *type) {
    Prelude *p = &w->prelude;
    text_printf(w->c, &p->parameters, "_kept%d: %s, ", p->arguments.count, type);
    text_printf(w->c, &p->bindings, "_kept%d", p->arguments.count);
    VEC_PUSH(w->c, p->arguments, leaf);
}

static void write_value(Writer *w, Datum *value) {
    Text *out = &w->prelude.bindings;
    char device[TD_DEVICE_NAME_SIZE];
    td_device_name(value->device, device);
    switch (value->kind) {
    case DATUM_TENSOR:
        write_leaf(w, value, string_format(w->c, "%s on %s", td_datum_type(value).text, device));
        return;
    case DATUM_STRING: write_leaf(w, value, "str"); return;
    case DATUM_GENERATOR: write_leaf(w, value, "Generator"); return;
    case DATUM_DEVICE: text_printf(w->c, out, "%s", device); return;
    case DATUM_DTYPE: text_printf(w->c, out, "%s", dtype_name(value->dtype)); return;
    case DATUM_NONE: text_printf(w->c, out, "none"); return;
    case DATUM_STRUCT: text_printf(w->c, out, "%s(", struct_spelling(w, value->text)); break;
    case DATUM_TUPLE: text_printf(w->c, out, "("); break;
    case DATUM_LIST: text_printf(w->c, out, "["); break;
    }
    for (int i = 0; i < value->count; i++) {
        if (value->children[i]->field) text_printf(w->c, out, "%s=", value->children[i]->field);
        write_value(w, value->children[i]);
        text_printf(w->c, out, ", ");
    }
    text_printf(w->c, out, value->kind == DATUM_LIST ? "]" : ")");
}

typedef VEC(const Kept *) KeptList;

// What the statement mentions, and what the source of that mentions in turn, newest first.
static KeptList find_needed(Writer *w, const char *statement) {
    KeptList needed = {0};
    Text seen = {0}, wanted = {0};
    text_printf(w->c, &wanted, "%s\n", statement);
    for (const Kept *kept = w->session->newest; kept; kept = kept->older) {
        if (!mentions(wanted.chars, kept->name)) continue;
        if (kept->is_var && mentions(statement, kept->name) &&
            !mentions(text_string(&seen), kept->name))
            VEC_PUSH(w->c, w->prelude.variables, (Name){.text = kept->name});
        text_printf(w->c, &seen, "%s ", kept->name);
        while (kept->kind == KEPT_SOURCE && !*kept->text) {
            kept = kept->older;
            text_printf(w->c, &seen, "%s ", kept->name);
        }
        if (kept->kind == KEPT_SOURCE) text_printf(w->c, &wanted, "%s\n", kept->text);
        VEC_PUSH(w->c, needed, kept);
    }
    return needed;
}

// An older binding of an item's name would hide the item. So the item is saved under another name
// before all the bindings, and takes its own again after that one.
static void write_item(Writer *w, const char *name) {
    Text *bindings = &w->prelude.bindings;
    const char *older = text_string(bindings);
    if (!mentions(older, name)) return;
    *bindings = (Text){0};
    text_printf(w->c, bindings, "let _item_%s = %s\n%slet %s = _item_%s\n", name, name, older, name,
                name);
}

static void write_binding(Writer *w, const Kept *kept) {
    Text *bindings = &w->prelude.bindings;
    switch (kept->kind) {
    case KEPT_ITEM: write_item(w, kept->name); break;
    case KEPT_SOURCE: text_printf(w->c, bindings, "%s\n", kept->text); break;
    case KEPT_VALUE:
        text_printf(w->c, bindings, "%s %s = ", kept->is_var ? "var" : "let", kept->name);
        write_value(w, kept->value);
        text_printf(w->c, bindings, "\n");
        break;
    }
}

Prelude prelude_for(Compiler *c, const Session *session, const char *statement) {
    Writer w = {.c = c, .session = session};
    KeptList needed = find_needed(&w, statement);
    for (int i = needed.count - 1; i >= 0; i--) write_binding(&w, needed.items[i]);
    return w.prelude;
}

// What the prompt has defined, as a list from the newest to the oldest.
#include "cli/repl/repl.h"

#include "elaborate/inspect.h"

#include <stdlib.h>
#include <string.h>

static void forget(Kept **link) {
    Kept *kept = *link;
    *link = kept->older;
    td_datum_free(kept->value);
    free(kept);
}

// An item replaces an item, and anything replaces a value, unless some source that was kept later
// may have captured that value. Source stays, since it may bind other names too.
static void forget_hidden(Kept *newest) {
    bool may_be_captured = newest->kind == KEPT_SOURCE;
    for (Kept **link = &newest->older; *link;) {
        const Kept *kept = *link;
        bool is_hidden = kept->kind == KEPT_ITEM ? newest->kind == KEPT_ITEM
                                                 : kept->kind == KEPT_VALUE && !may_be_captured;
        if (is_hidden && !strcmp(kept->name, newest->name)) {
            forget(link);
        } else {
            may_be_captured |= kept->kind == KEPT_SOURCE;
            link = &(*link)->older;
        }
    }
}

bool session_keep(Session *session, Kept kept) {
    if (!kept.text) kept.text = "";
    Kept *copy = malloc(sizeof kept + strlen(kept.name) + strlen(kept.text) + 2);
    if (!copy) return td_fail_out_of_memory();
    char *name = (char *)(copy + 1), *text = stpcpy(name, kept.name) + 1;
    stpcpy(text, kept.text);
    *copy =
        (Kept){kept.kind, name, text, td_value_retain(kept.value), kept.is_var, session->newest};
    session->newest = copy;
    forget_hidden(copy);
    return true;
}

void session_clear(Session *session) {
    while (session->newest) forget(&session->newest);
    free(session->structs);
    session->structs = NULL;
}

static void list_structs(Compiler *c, Text *text, const char *prefix, DefinitionList definitions) {
    VEC_EACH (d, definitions)
        if (d.item && d.item->kind == ITEM_STRUCT)
            text_printf(c, text, "%s%s\n", prefix, d.name.text);
}

void session_note_structs(Compiler *c, Session *session, Program *items) {
    Text text = {0};
    DefinitionList globals = program_definitions(items, NULL);
    list_structs(c, &text, "", globals);
    VEC_EACH (d, globals)
        if (d.item && d.item->kind == ITEM_IMPORT)
            list_structs(c, &text, string_format(c, "%s.", d.name.text),
                         program_definitions(items, d.name.text));
    char *structs = strdup(text_string(&text));
    if (!structs) compiler_exhausted(c);
    free(session->structs);
    session->structs = structs;
}

const char *session_struct_spelling(Compiler *c, const Session *session, const char *name) {
    for (const char *line = session->structs; line && *line; line = strchr(line, '\n') + 1) {
        const char *spelling = string_copy(c, line, strcspn(line, "\n")),
                   *dot = strchr(spelling, '.');
        if (!strcmp(dot ? dot + 1 : spelling, name)) return spelling;
    }
    return NULL;
}

const char *session_items(Compiler *c, const Session *session, NameList replaced) {
    Text text = {0};
    for (const Kept *kept = session->newest; kept; kept = kept->older) {
        bool stays = kept->kind == KEPT_ITEM;
        VEC_EACH (name, replaced) stays &= strcmp(name.text, kept->name) != 0;
        if (stays) text_printf(c, &text, "%s\n", kept->text);
    }
    return text_string(&text);
}

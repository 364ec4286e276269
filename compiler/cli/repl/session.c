#include "cli/repl/repl.h"

#include <stdlib.h>
#include <string.h>

static void forget(Kept **link) {
    Kept *kept = *link;
    *link = kept->older;
    td_datum_free(kept->value);
    free(kept);
}

// A value that is hidden stays if some source that was kept later may have captured it.
static void forget_hidden(Kept *newest) {
    bool may_be_captured = newest->kind == KEPT_SOURCE;
    for (Kept **link = &newest->older; *link;) {
        const Kept *kept = *link;
        bool is_hidden =
            kept->kind == KEPT_ITEM
                ? newest->kind == KEPT_ITEM
                : newest->kind == KEPT_ITEM || (kept->kind == KEPT_VALUE && !may_be_captured);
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

// A diagnostic is rendered as it is built, and joins the report when it is raised:
//
//   model.td:2:7: error: sizes differ: M and N
//      2 |     a + b
//        |     ^~~~~
//   model.td:1:9: note: ...
//   hint: ...
#include "base/diag.h"

#include <string.h>

#include "base/state.h"

struct Diagnostic {
    Text body, hints;
};

PRINTF_LIKE(5, 0)
static void append_message(Compiler *c, Text *text, Span at, const char *label, const char *format,
                           va_list values) {
    text_printf(c, text, "%s%s%s", span_place(c, at), at.source ? ": " : "", label);
    text_vprintf(c, text, format, values);
    text_printf(c, text, "\n%s", span_excerpt(c, at));
}

// Passes on the values that follow `format` in the calling function.
#define APPEND_MESSAGE(c, text, at, label, format)                                                 \
    do {                                                                                           \
        va_list values;                                                                            \
        va_start(values, format);                                                                  \
        append_message(c, text, at, label, format, values);                                        \
        va_end(values);                                                                            \
    } while (0)

Diagnostic *diag_new(Compiler *c, Span at, const char *format, ...) {
    Diagnostic *d = NEW(c, Diagnostic);
    APPEND_MESSAGE(c, &d->body, at, "error: ", format);
    return d;
}

void diag_note(Compiler *c, Diagnostic *d, Span at, const char *format, ...) {
    APPEND_MESSAGE(c, &d->body, at, "note: ", format);
}

void diag_hint(Compiler *c, Diagnostic *d, const char *format, ...) {
    APPEND_MESSAGE(c, &d->hints, (Span){0}, "hint: ", format);
}

static bool same_string(const void *item, const void *probe) { return strcmp(item, probe) == 0; }

void diag_raise(Compiler *c, Diagnostic *d) {
    const char *whole = string_format(c, "%s%s", text_string(&d->body), text_string(&d->hints));
    size_t length = strlen(whole);
    uint64_t hash = hash_bytes(whole, length);
    if (!map_find(&c->reported, hash, same_string, whole)) {
        text_append(c, &c->report, whole, length);
        map_add(c, &c->reported, hash, whole);
    }
    compiler_unwind(c);
}

void diag_fail(Compiler *c, Span at, const char *format, ...) {
    Diagnostic d = {0};
    APPEND_MESSAGE(c, &d.body, at, "error: ", format);
    diag_raise(c, &d);
}

void diag_internal(Compiler *c, const char *format, ...) {
    Diagnostic d = {0};
    APPEND_MESSAGE(c, &d.body, (Span){0}, "error: internal error: ", format);
    diag_hint(c, &d, "this is a fault in tdc; please report it, with the program that caused it");
    diag_raise(c, &d);
}

const char *diag_report(const Compiler *c) {
    _Static_assert(MOST_COMPILER_GIB == 4, "the message gives the limit");
    if (c->out_of_memory && c->is_full)
        return "error: this program is too large: compiling it takes more than the limit of 4 GiB "
               "of memory\n";
    if (c->out_of_memory) return "error: the compiler ran out of memory\n";
    return text_string(&c->report);
}

bool diag_is_out_of_memory(const Compiler *c) { return c->out_of_memory; }

void diag_forget(Compiler *c) {
    c->out_of_memory = false;
    c->report = (Text){0};
    c->reported = (Map){0};
}

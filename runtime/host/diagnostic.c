// Diagnostics are read back from the last error's text, when a host first asks. So they serve
// run-time errors and compiled libraries as well as the compiler. The text is made of these:
//
//   FILE:LINE:COLUMN: error: message       or `note: `; the place may be absent
//      2 |     a + b                       the source line,
//        |     ^~~~~                       and its marks
//   hint: text
//
// or else it is a bare message with an optional hint on its second line.
#include "runtime/shared.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

// One block, in which a copy of the text, cut into strings, follows the items.
typedef struct {
    int count;
    td_diagnostic items[];
} Diagnostics;

// Returns what follows `label` if `text` starts with it.
static char *after(char *text, const char *label) {
    return strncmp(text, label, strlen(label)) == 0 ? text + strlen(label) : NULL;
}

static bool read_label(char *text, td_diagnostic *d) {
    char *error = after(text, "error: "), *note = after(text, "note: ");
    if (!error && !note) return false;
    d->is_note = note != NULL;
    d->message = note ? note : error;
    return true;
}

// Reads ":NUMBER", and returns what follows.
static char *read_number(char *text, int *number) {
    if (text[0] != ':' || !isdigit((unsigned char)text[1])) return NULL;
    *number = (int)strtol(text + 1, &text, 10);
    return text;
}

static bool read_heading(char *line, td_diagnostic *d) {
    if (read_label(line, d)) return true;
    for (char *colon = strchr(line, ':'); colon; colon = strchr(colon + 1, ':')) {
        int row, column;
        char *rest = read_number(colon, &row);
        if (rest) rest = read_number(rest, &column);
        if (rest) rest = after(rest, ": ");
        if (!rest || !read_label(rest, d)) continue;
        *colon = '\0';
        d->file = line;
        d->line = row;
        d->column = column;
        return true;
    }
    return false;
}

// A note's hint belongs to the error before it.
static void set_hint(Diagnostics *all, const char *hint) {
    td_diagnostic *d = &all->items[all->count - 1];
    while (d > all->items && d->is_note) d--;
    if (!*d->hint) d->hint = hint;
}

static void read_line(Diagnostics *all, char *line) {
    size_t blanks = strspn(line, " "), gutter = strspn(line, " 0123456789");
    td_diagnostic d = {.file = "", .message = line, .hint = ""};
    if (all->count && gutter && line[gutter] == '|') {
        const char *mark = blanks == gutter ? strchr(line, '^') : NULL;
        if (mark) all->items[all->count - 1].length = (int)strspn(mark, "^~");
    } else if (all->count && after(line, "hint: ")) {
        set_hint(all, after(line, "hint: "));
    } else if (read_heading(line, &d) || !all->count) {
        all->items[all->count++] = d;
    } else {
        set_hint(all, line);
    }
}

static Diagnostics *read_all(const char *message) {
    size_t lines = 1;
    for (const char *at = message; *at; at++) lines += *at == '\n';
    Diagnostics *all = malloc(sizeof *all + lines * sizeof *all->items + strlen(message) + 1);
    if (!all) return NULL;
    all->count = 0;
    char *text = (char *)&all->items[lines], *rest;
    stpcpy(text, message);
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        read_line(all, line);
    return all;
}

const td_diagnostic *td_last_diagnostic(int position) {
    static const td_diagnostic exhausted = {.file = "", .message = "out of memory", .hint = ""};
    Diagnostics *all = td_local(LOCAL_DIAGNOSTICS);
    if (!all && *td_last_error()) {
        all = read_all(td_last_error());
        if (!all || !td_set_local(LOCAL_DIAGNOSTICS, all)) {
            free(all);
            return position == 0 ? &exhausted : NULL;
        }
    }
    return all && position >= 0 && position < all->count ? &all->items[position] : NULL;
}

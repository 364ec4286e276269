// Turns byte offsets into lines, columns and marked excerpts. A file may hold any bytes, and an
// excerpt is always short, printable UTF-8.
#include <string.h>

#include "base/diag.h"
#include "base/text.h"

// How many characters of a long line are shown before a place, and in all.
enum { SHOWN_BEFORE = 100, SHOWN_IN_ALL = 160 };

static const char *next_character(const char *at) {
    int length = utf8_length(at);
    return at + (length ? length : 1);
}

static const char *line_start(Span at) {
    const char *newline = memrchr(at.source->text, '\n', at.start);
    return newline ? newline + 1 : at.source->text;
}

static const char *line_end(Span at) {
    const char *start = at.source->text + at.start;
    const char *end = memchr(start, '\n', at.source->length - at.start);
    if (!end) end = at.source->text + at.source->length;
    return end > start && end[-1] == '\r' ? end - 1 : end;
}

int span_line(Span at) {
    if (!at.source) return 0;
    int line = 1;
    const char *end = at.source->text + at.start;
    for (const char *p = at.source->text; (p = memchr(p, '\n', (size_t)(end - p))); p++) line++;
    return line > at.source->hidden_lines ? line - at.source->hidden_lines : line;
}

int span_column(Span at) {
    if (!at.source) return 0;
    int column = 1;
    for (const char *p = line_start(at); p < at.source->text + at.start; p = next_character(p))
        column++;
    return column;
}

const char *span_text(Compiler *c, Span at) {
    return at.source ? string_copy(c, at.source->text + at.start, at.end - at.start) : "";
}

const char *span_place(Compiler *c, Span at) {
    if (!at.source) return "";
    return string_format(c, "%s:%d:%d", at.source->name, span_line(at), span_column(at));
}

static void append_printable(Compiler *c, Text *text, const char *character) {
    unsigned char first = (unsigned char)*character;
    int length = utf8_length(character);
    if (length == 0 || (first < ' ' && first != '\t') || first == 0x7f)
        text_append(c, text, "?", 1);
    else
        text_append(c, text, character, (size_t)length);
}

const char *span_excerpt(Compiler *c, Span at) {
    if (!at.source) return "";
    const char *start = at.source->text + at.start, *end = at.source->text + at.end;
    const char *p = line_start(at), *last = line_end(at);
    Text line = {0}, marks = {0};

    int hidden = span_column(at) - 1 - SHOWN_BEFORE;
    if (hidden > 0) {
        for (int i = 0; i < hidden; i++) p = next_character(p);
        text_append(c, &line, "...", 3);
        text_append(c, &marks, "   ", 3);
    }
    for (int shown = 0; p < last && shown < SHOWN_IN_ALL; shown++, p = next_character(p)) {
        append_printable(c, &line, p);
        if (p < start)
            text_append(c, &marks, *p == '\t' ? "\t" : " ", 1);
        else if (p == start || p < end)
            text_append(c, &marks, p == start ? "^" : "~", 1);
    }
    if (p < last) text_append(c, &line, "...", 3);
    if (start >= last) text_append(c, &marks, "^", 1);

    const char *number = string_format(c, "%4d", span_line(at));
    return string_format(c, "%s | %s\n%*s | %s\n", number, text_string(&line), (int)strlen(number),
                         "", text_string(&marks));
}

const char *span_comment_above(Compiler *c, Span at) {
    const char *text = at.source->text, *end = line_start(at), *line = end;
    while (line > text) {
        const char *above = line_start((Span){at.source, (uint32_t)(line - 1 - text), 0});
        if (above[strspn(above, " \t")] != '#') break;
        line = above;
    }
    Text comment = {0};
    for (; line < end; line = strchr(line, '\n') + 1) {
        line += strspn(line, " \t");
        line += strspn(line, "#");
        line += *line == ' ';
        text_printf(c, &comment, "%.*s\n", (int)strcspn(line, "\n"), line);
    }
    return text_string(&comment);
}

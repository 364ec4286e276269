// Reads source text. A file is read to its end whatever its size claims, so pipes work too.
#include "base/source.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

enum { MAX_SOURCE_MIB = 64 };
static const size_t max_source_bytes = (size_t)MAX_SOURCE_MIB << 20;

// By its byte-order mark, or else by two characters of ASCII.
static bool is_utf16(const char *text, size_t length) {
    if (length >= 2 && (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2))) return true;
    return length >= 4 && !text[0] == !text[2] && !text[1] == !text[3] && !text[0] != !text[1];
}

Source *source_from_text(Compiler *c, const char *name, const char *text, size_t length) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    size_t mark_length = sizeof byte_order_mark - 1;
    if (length > max_source_bytes)
        diag_fail(c, (Span){0}, "%s is too large for a program: the limit is %d MiB", name,
                  MAX_SOURCE_MIB);
    if (is_utf16(text, length)) {
        Diagnostic *d = diag_new(c, (Span){0}, "%s is saved as UTF-16", name);
        diag_hint(c, d, "save it as UTF-8");
        diag_raise(c, d);
    }
    if (length >= mark_length && memcmp(text, byte_order_mark, mark_length) == 0) {
        text += mark_length;
        length -= mark_length;
    }
    Source *source = NEW(c, Source);
    source->name = string_copy(c, name, strlen(name));
    source->text = string_copy(c, text, length);
    source->length = length;
    return source;
}

typedef struct {
    Compiler *c;
    FILE *file;
    Text text;
    int error;
} Reading;

static void read_to_end(void *data) {
    Reading *reading = data;
    char piece[16384];
    size_t length = sizeof piece;
    while (length == sizeof piece && reading->text.length <= max_source_bytes) {
        length = fread(piece, 1, sizeof piece, reading->file);
        if (ferror(reading->file)) reading->error = errno;
        text_append(reading->c, &reading->text, piece, length);
    }
}

Source *source_read(Compiler *c, const char *path, Span asked_at) {
    Reading reading = {.c = c, .file = fopen(path, "rbe")};
    if (reading.file) {
        bool finished = compiler_try(c, read_to_end, &reading);
        fclose(reading.file);
        if (!finished) compiler_unwind(c);
    } else {
        reading.error = errno;
    }
    if (reading.error == ENOMEM) compiler_exhausted(c);
    if (reading.error) diag_fail(c, asked_at, "cannot read %s: %s", path, strerror(reading.error));
    return source_from_text(c, path, text_string(&reading.text), reading.text.length);
}

// A stream that writes to memory.
#ifndef TD_RUNTIME_TEXT_STREAM_H
#define TD_RUNTIME_TEXT_STREAM_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

// It must not move while it is open.
typedef struct {
    FILE *out;
    char *chars;
    size_t length; // Set by closing.
} TextStream;

// These fail only for want of memory, and leave no message.
static inline bool td_text_open(TextStream *stream) {
    *stream = (TextStream){0};
    stream->out = open_memstream(&stream->chars, &stream->length);
    return stream->out != NULL;
}

// All that was written and a NUL, from malloc; or NULL.
static inline char *td_text_close(TextStream *stream) {
    bool has_failed = ferror(stream->out);
    if (fclose(stream->out) == 0 && !has_failed) return stream->chars;
    free(stream->chars);
    return NULL;
}

#endif

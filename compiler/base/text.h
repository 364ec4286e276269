// Strings in the compiler's memory.
#ifndef TD_BASE_TEXT_H
#define TD_BASE_TEXT_H

#include <ctype.h>
#include <stdarg.h>

#include "base/compiler.h"

// A string being built. A zeroed one is empty.
typedef struct {
    char *chars;
    size_t length, capacity;
} Text;

void text_append(Compiler *c, Text *text, const char *chars, size_t length);
void text_printf(Compiler *c, Text *text, const char *format, ...) PRINTF_LIKE(3, 4);
void text_vprintf(Compiler *c, Text *text, const char *format, va_list values) PRINTF_LIKE(3, 0);

// The characters so far, ending in NUL. Never NULL.
const char *text_string(const Text *text);

const char *string_format(Compiler *c, const char *format, ...) PRINTF_LIKE(2, 3);
const char *string_copy(Compiler *c, const char *chars, size_t length);

// The bytes in the UTF-8 character that starts at `chars`, or 0 if it is not a valid one. A NUL
// ends `chars`, and is itself one byte.
int utf8_length(const char *chars);

static inline bool is_in_word(char character) {
    return isalnum((unsigned char)character) || character == '_';
}

// The candidate that `name` is most likely a slip for, or NULL if none is close.
const char *string_nearest(const char *name, const char *const *candidates, int count);

#endif

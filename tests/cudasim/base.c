#include "base.h"

#include <stdarg.h>
#include <stdio.h>

void give_up(const char *why) {
    report("%s", why);
    abort();
}

void *zeroed(size_t bytes) {
    void *memory = calloc(1, MAX(bytes, 1));
    if (!memory) give_up("the host is out of memory");
    return memory;
}

void *resized(void *old, size_t bytes) {
    void *memory = realloc(old, MAX(bytes, 1));
    if (!memory) give_up("the host is out of memory");
    return memory;
}

void *duplicate(const void *data, size_t bytes) {
    return memcpy(resized(NULL, bytes), data, bytes);
}

void report(const char *format, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "cudasim: %s\n", text);
}

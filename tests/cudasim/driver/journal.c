// A line for each launch, copy, allocation and wait, from which tests and benchmarks count.
#include "driver/driver.h"

#include <stdarg.h>
#include <stdio.h>

void journal(const char *event, int device, const char *format, ...) {
    const char *path = getenv("CUDASIM_JOURNAL");
    FILE *out = path ? fopen(path, "a") : NULL;
    if (!out) return;
    va_list arguments;
    va_start(arguments, format);
    fprintf(out, "{\"event\": \"%s\", \"device\": %d, ", event, device);
    vfprintf(out, format, arguments);
    fputs("}\n", out);
    va_end(arguments);
    fclose(out);
}

#include "tests/robust/failing.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

atomic_long refusals, mapped_bytes;
static atomic_long requests;
static long granted = -1;
static bool refuses_all;

void fail_after(long count, bool stays_failing) {
    requests = 0;
    granted = count;
    refuses_all = stays_failing;
}

static bool is_refused(void) {
    long number = requests++;
    if (granted < 0 || number < granted || (number > granted && !refuses_all)) return false;
    refusals++;
    errno = ENOMEM;
    return true;
}

#define WRAP(type, name, failure, parameters, ...)                                                 \
    type __wrap_##name parameters { return is_refused() ? (failure) : name(__VA_ARGS__); }

WRAP(void *, malloc, NULL, (size_t bytes), bytes)
WRAP(void *, calloc, NULL, (size_t count, size_t bytes), count, bytes)
WRAP(void *, realloc, NULL, (void *old, size_t bytes), old, bytes)
WRAP(void *, aligned_alloc, NULL, (size_t unit, size_t bytes), unit, bytes)
WRAP(char *, strdup, NULL, (const char *text), text)
WRAP(char *, strndup, NULL, (const char *text, size_t length), text, length)
WRAP(int, vasprintf, -1, (char **out, const char *format, va_list values), out, format, values)
WRAP(FILE *, open_memstream, NULL, (char **text, size_t *length), text, length)
WRAP(FILE *, fopen, NULL, (const char *path, const char *mode), path, mode)
WRAP(FILE *, fdopen, NULL, (int descriptor, const char *mode), descriptor, mode)
WRAP(int, pthread_create, EAGAIN,
     (pthread_t * thread, const pthread_attr_t *how, void *(*run)(void *), void *data), thread, how,
     run, data)

int __wrap_asprintf(char **out, const char *format, ...) {
    va_list values;
    va_start(values, format);
    int length = __wrap_vasprintf(out, format, values);
    va_end(values);
    return length;
}

static long in_pages(size_t bytes) { return (long)((bytes + 4095) / 4096 * 4096); }

void *__wrap_mmap(void *at, size_t bytes, int access, int flags, int descriptor, off_t offset) {
    void *start = is_refused() ? MAP_FAILED : mmap(at, bytes, access, flags, descriptor, offset);
    if (start != MAP_FAILED) mapped_bytes += in_pages(bytes);
    return start;
}

int __wrap_munmap(void *start, size_t bytes) {
    mapped_bytes -= in_pages(bytes);
    return munmap(start, bytes);
}

// The tokens that the two formats' headers have in common.
#include "runtime/file/format.h"

#include <string.h>

static void skip_space(const char **at) { *at += strspn(*at, " \t\r\n"); }

bool td_scan(const char **at, const char *token) {
    skip_space(at);
    size_t length = strlen(token);
    if (strncmp(*at, token, length) != 0) return false;
    *at += length;
    return true;
}

bool td_scan_end(const char **at) {
    skip_space(at);
    return **at == '\0';
}

static bool scan_size(const char **at, int64_t *size) {
    skip_space(at);
    const char *start = *at;
    for (*size = 0; **at >= '0' && **at <= '9'; ++*at) {
        if (__builtin_mul_overflow(*size, 10, size) ||
            __builtin_add_overflow(*size, **at - '0', size))
            return false;
    }
    return *at > start;
}

bool td_scan_shape(const char **at, const char *close, Tensor *type) {
    for (type->rank = 0; !td_scan(at, close);) {
        int64_t size;
        if (!scan_size(at, &size)) return false;
        td_scan(at, "L"); // As Python 2 wrote them.
        if (type->rank < MAX_RANK) type->sizes[type->rank] = size;
        if (type->rank <= MAX_RANK) type->rank++;
        if (!td_scan(at, ",")) return td_scan(at, close);
    }
    return true;
}

// A full vector moves to storage of twice the size. The old items stay readable.
#include "base/vec.h"

#include <limits.h>
#include <string.h>

#include "base/state.h"

void *vec_reserve(Compiler *c, void *items, int count, int *capacity, size_t item_bytes) {
    if (count < *capacity) return items;
    if (count > INT_MAX / 2) compiler_exhausted(c);
    int larger = count ? 2 * count : 2; // Most of the IR's lists hold one item or two.
    void *copy = compiler_alloc(c, (size_t)larger * item_bytes);
    if (count) memcpy(copy, items, (size_t)count * item_bytes);
    *capacity = larger;
    return copy;
}

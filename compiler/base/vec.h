// Growable arrays in the compiler's memory. A zeroed one is empty.
#ifndef TD_BASE_VEC_H
#define TD_BASE_VEC_H

#include "base/compiler.h"

#define VEC(T)                                                                                     \
    struct {                                                                                       \
        T *items;                                                                                  \
        int count, capacity;                                                                       \
    }

// Returns `items`, or a larger copy if it has no room for one more.
void *vec_reserve(Compiler *c, void *items, int count, int *capacity, size_t item_bytes);

// `item` is evaluated first, so it may itself push to the same vector.
#define VEC_PUSH(c, vec, item)                                                                     \
    do {                                                                                           \
        __typeof__(*(vec).items) pushed_ = (item);                                                 \
        (vec).items = vec_reserve(c, (vec).items, (vec).count, &(vec).capacity, sizeof pushed_);   \
        (vec).items[(vec).count++] = pushed_;                                                      \
    } while (0)

#define VEC_LAST(vec) ((vec).items[(vec).count - 1])

// Loops with `name` as a copy of each item in turn; `break` and `continue` work as usual. `vec` is
// evaluated at every step.
#define VEC_EACH(name, vec)                                                                        \
    for (int name##_at = 0, name##_go = 1; name##_go && name##_at < (vec).count; name##_at++)      \
        for (__typeof__(*(vec).items) name = (name##_go = 0, (vec).items[name##_at]); !name##_go;  \
             name##_go = 1)

#endif

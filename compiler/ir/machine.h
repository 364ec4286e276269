// What tiling and scheduling need to know of a processor.
#ifndef TD_IR_MACHINE_H
#define TD_IR_MACHINE_H

#include <stdint.h>

enum {
    CACHE_LINE = 64,
    // The first cache puts addresses that lie a multiple of this apart in one set, of a few lines.
    CACHE_PERIOD = 4096,
    CACHE_WAYS = 8,
    SHUFFLED_STRIDE = 4, // Up to this, a strided access is whole vectors and shuffles.
    // The side of a transposition's squares. Many matrices are too small for more.
    MOVED_SQUARE = 8,
};

// A multiple of this is a distance at which more than `rows` rows, a power of two, evict one
// another when they are walked side by side.
static inline int64_t colliding_bytes(int rows) { return CACHE_PERIOD * CACHE_WAYS / rows; }

typedef struct {
    int vector_bytes, vector_registers;
    int64_t l1_bytes, l2_bytes; // The data caches of one core.
} Machine;

#endif

// A caching allocator for one thread. A zeroed heap is empty.
#ifndef TD_RUNTIME_HEAP_H
#define TD_RUNTIME_HEAP_H

#include "runtime/tensor.h"

#include <stddef.h>

enum { HEAP_ALIGNMENT = 64, HEAP_CLASSES = 4 * 48 };

// A full cache gives up the class that was freed into longest ago, so that what earlier work left
// never crowds out the blocks of the work at hand.
typedef struct {
    uint64_t now, freed_at[HEAP_CLASSES]; // Counted in frees; 0 for a class known to be empty.
} ClassAges;

static inline void td_heap_note_free(ClassAges *ages, int size_class) {
    ages->freed_at[size_class] = ++ages->now;
}

// Some class must have a time.
int td_heap_stalest_class(const ClassAges *ages);

typedef struct {
    MemoryBlock *cached[HEAP_CLASSES];
    ClassAges ages;
    int64_t cached_bytes;
    void **live; // The data of the blocks in use, oldest first.
    int64_t live_count, live_capacity;
    int64_t live_bytes;
    int64_t peak_bytes; // The most that `live_bytes` has been since the owner last set this.
    int64_t most_bytes; // The most that it has ever been, which bounds the cache.
} Heap;

static inline size_t td_round_up(size_t n, size_t unit) { return (n + unit - 1) / unit * unit; }

// Sizes are rounded up to classes that hold 64, 80, 96, 112, 128, 160... bytes.
static inline int64_t td_heap_class_bytes(int size_class) {
    return (int64_t)(4 + size_class % 4) << (4 + size_class / 4);
}

static inline int td_heap_class_of(int64_t bytes) {
    if (bytes <= 64) return 0;
    int top = 63 - __builtin_clzll((uint64_t)bytes - 1);
    return 4 * (top - 6) + (int)((bytes - 1) >> (top - 2)) - 3;
}

// NULL if there is not enough memory, or `bytes` is negative. Records no message.
void *td_heap_alloc(Heap *heap, int64_t bytes);

// Does nothing unless `data` is one of the heap's live blocks.
void td_heap_free(Heap *heap, const void *data);

bool td_heap_owns(const Heap *heap, const void *data);

// Frees every live block.
void td_heap_reset(Heap *heap);

// Returns all of its memory to the system.
void td_heap_destroy(Heap *heap);

// Takes the live block at `data` out of the heap's care, or returns NULL if there is none.
MemoryBlock *td_heap_detach(Heap *heap, const void *data);

// A block that starts out detached, and is not counted among the live bytes. NULL as for
// td_heap_alloc.
void *td_heap_take(Heap *heap, int64_t bytes);
MemoryBlock *td_heap_block(void *data);

// Frees a detached block, from any heap, into this one; or to the system, if `heap` is NULL.
void td_heap_recycle(Heap *heap, MemoryBlock *block);

#endif

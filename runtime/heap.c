// Sizes are rounded up to classes, four to each power of two, and a freed block waits on its
// class's list, so a repeated call finds all its memory mapped and in the caches. A block's header
// lies just before its data. Small blocks come from malloc, and large ones are mapped on huge
// pages.
#include "runtime/heap.h"

#include "runtime/guard.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// The address sanitizer is told which blocks are waiting in the cache.
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes) ((void)0)
#endif

enum {
    PAGE = 4096,
    HUGE_PAGE = 2 << 20,
    STAGGERED_FROM = 16 << 10,
    MAPPED_FROM = 1 << 20,
    ALWAYS_CACHED = 64 << 20,
    LARGER_CLASSES_TRIED = 3, // So a block is less than twice what its class would have been.
};

struct MemoryBlock {
    MemoryBlock *next; // In its class's list.
    void *base;        // What the system gave.
    size_t mapped;     // The length of the mapping; 0 if from malloc.
    int64_t bytes;     // As last requested.
    int size_class;
    bool is_guarded;
};
_Static_assert(sizeof(MemoryBlock) <= HEAP_ALIGNMENT, "the header must fit before the data");

static void *data_of(MemoryBlock *block) { return (char *)block + HEAP_ALIGNMENT; }
MemoryBlock *td_heap_block(void *data) { return (MemoryBlock *)((char *)data - HEAP_ALIGNMENT); }

// A kernel that loads and stores at equal offsets in a page stalls on false dependences, and equal
// offsets in a huge page share cache sets. So each new block starts at another offset.
static size_t next_stagger(void) {
    static atomic_uint count;
    size_t turn = atomic_fetch_add_explicit(&count, 1, memory_order_relaxed) % 15;
    return turn * (PAGE + 17 * HEAP_ALIGNMENT);
}

static char *map_on_huge_pages(size_t length) {
    char *start =
        mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return NULL;
    size_t skipped = td_round_up((uintptr_t)start, HUGE_PAGE) - (uintptr_t)start;
    if (skipped) munmap(start, skipped);
    munmap(start + skipped + length, HUGE_PAGE - skipped);
    madvise(start + skipped, length, MADV_HUGEPAGE);
    return start + skipped;
}

static MemoryBlock *new_block(int size_class) {
    size_t capacity = (size_t)td_heap_class_bytes(size_class), mapped = 0;
    size_t offset = capacity >= STAGGERED_FROM ? next_stagger() : 0;
    char *base;
    if (capacity >= MAPPED_FROM) {
        size_t length = offset + HEAP_ALIGNMENT + capacity;
        // The end gets a huge page only if little of that is wasted, or if it is all there is.
        // 64 KiB suits every base page size.
        size_t waste = td_round_up(length, HUGE_PAGE) - length;
        mapped =
            td_round_up(length, length < HUGE_PAGE || waste < length / 8 ? HUGE_PAGE : 64 << 10);
        base = map_on_huge_pages(mapped);
    } else {
        size_t unit = capacity >= STAGGERED_FROM ? PAGE : HEAP_ALIGNMENT;
        offset %= PAGE;
        base = aligned_alloc(unit, td_round_up(offset + HEAP_ALIGNMENT + capacity, unit));
    }
    if (!base) return NULL;
    MemoryBlock *block = (MemoryBlock *)(base + offset);
    *block = (MemoryBlock){.base = base, .mapped = mapped, .size_class = size_class};
    return block;
}

static MemoryBlock *new_guarded_block(int64_t bytes) {
    MemoryBlock *block = td_guard_map(HEAP_ALIGNMENT + (size_t)bytes);
    if (block) *block = (MemoryBlock){.is_guarded = true};
    return block;
}

static void release_block(MemoryBlock *block) {
    if (block->is_guarded) {
        td_guard_unmap(block, HEAP_ALIGNMENT + (size_t)block->bytes);
    } else if (block->mapped) {
        munmap(block->base, block->mapped);
    } else {
        free(block->base);
    }
}

static MemoryBlock *pop_cached(Heap *heap, int size_class) {
    MemoryBlock *block = heap->cached[size_class];
    heap->cached[size_class] = block->next;
    heap->cached_bytes -= td_heap_class_bytes(size_class);
    ASAN_UNPOISON_MEMORY_REGION(data_of(block), (size_t)td_heap_class_bytes(size_class));
    return block;
}

int td_heap_stalest_class(const ClassAges *ages) {
    int stalest = 0;
    for (int i = 1; i < HEAP_CLASSES; i++) {
        uint64_t time = ages->freed_at[i], least = ages->freed_at[stalest];
        if (time && (!least || time < least)) stalest = i;
    }
    return stalest;
}

static void trim_cache(Heap *heap, int64_t limit) {
    while (heap->cached_bytes > limit) {
        int size_class = td_heap_stalest_class(&heap->ages);
        while (heap->cached[size_class] && heap->cached_bytes > limit)
            release_block(pop_cached(heap, size_class));
        if (!heap->cached[size_class]) heap->ages.freed_at[size_class] = 0;
    }
}

static MemoryBlock *find_block(Heap *heap, int64_t bytes) {
    int size_class = td_heap_class_of(bytes);
    int last = size_class + (bytes >= MAPPED_FROM ? LARGER_CLASSES_TRIED : 0);
    for (int tried = size_class; tried <= last && tried < HEAP_CLASSES; tried++) {
        if (heap->cached[tried]) return pop_cached(heap, tried);
    }
    if (td_guard_is_on()) return new_guarded_block(bytes);
    MemoryBlock *block = new_block(size_class);
    if (block) return block;
    trim_cache(heap, 0);
    return new_block(size_class);
}

static bool reserve_live(Heap *heap) {
    if (heap->live_count < heap->live_capacity) return true;
    int64_t capacity = 2 * heap->live_capacity + 64;
    void **live = realloc(heap->live, (size_t)capacity * sizeof *live);
    if (!live) return false;
    heap->live = live;
    heap->live_capacity = capacity;
    return true;
}

void *td_heap_take(Heap *heap, int64_t bytes) {
    if (bytes < 0 || bytes > td_heap_class_bytes(HEAP_CLASSES - 1)) return NULL;
    MemoryBlock *block = find_block(heap, bytes);
    if (!block) return NULL;
    block->bytes = bytes;
    if (bytes > heap->most_bytes) heap->most_bytes = bytes;
    return data_of(block);
}

void *td_heap_alloc(Heap *heap, int64_t bytes) {
    void *data = reserve_live(heap) ? td_heap_take(heap, bytes) : NULL;
    if (!data) return NULL;
    heap->live[heap->live_count++] = data;
    heap->live_bytes += bytes;
    if (heap->live_bytes > heap->peak_bytes) heap->peak_bytes = heap->live_bytes;
    if (heap->live_bytes > heap->most_bytes) heap->most_bytes = heap->live_bytes;
    return data;
}

// The search starts from the newest block, which is nearly always the one.
static int64_t find_live(const Heap *heap, const void *data) {
    int64_t at = heap->live_count - 1;
    while (at >= 0 && heap->live[at] != data) at--;
    return at;
}

bool td_heap_owns(const Heap *heap, const void *data) { return find_live(heap, data) >= 0; }

MemoryBlock *td_heap_detach(Heap *heap, const void *data) {
    int64_t at = find_live(heap, data);
    if (at < 0) return NULL;
    MemoryBlock *block = td_heap_block(heap->live[at]);
    size_t newer = (size_t)(--heap->live_count - at);
    if (newer) memmove(&heap->live[at], &heap->live[at + 1], newer * sizeof *heap->live);
    heap->live_bytes -= block->bytes;
    return block;
}

void td_heap_recycle(Heap *heap, MemoryBlock *block) {
    if (!heap || block->is_guarded) {
        release_block(block);
        return;
    }
    ASAN_POISON_MEMORY_REGION(data_of(block), (size_t)td_heap_class_bytes(block->size_class));
    block->next = heap->cached[block->size_class];
    heap->cached[block->size_class] = block;
    td_heap_note_free(&heap->ages, block->size_class);
    heap->cached_bytes += td_heap_class_bytes(block->size_class);
    int64_t limit = 2 * heap->most_bytes + ALWAYS_CACHED;
    if (heap->cached_bytes > limit) trim_cache(heap, limit);
}

void td_heap_free(Heap *heap, const void *data) {
    MemoryBlock *block = td_heap_detach(heap, data);
    if (block) td_heap_recycle(heap, block);
}

void td_heap_reset(Heap *heap) {
    while (heap->live_count) td_heap_free(heap, heap->live[heap->live_count - 1]);
}

void td_heap_destroy(Heap *heap) {
    td_heap_reset(heap);
    trim_cache(heap, 0);
    free(heap->live);
    *heap = (Heap){0};
}

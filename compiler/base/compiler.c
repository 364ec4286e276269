// An arena of zeroed chunks, and unwinding by longjmp. Nothing is freed before the whole compiler
// is, so an error can leave from anywhere without leaking.
#include "base/state.h"

#include <malloc.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 128 * 1024 };

// A program that expands without end gets an error before the system kills the process.
static const size_t max_bytes_held = (size_t)MOST_COMPILER_GIB << 30;

typedef struct Chunk {
    struct Chunk *older;
    alignas(max_align_t) char bytes[];
} Chunk;

typedef struct Deferred {
    struct Deferred *older;
    void (*release)(void *data);
    void *data;
} Deferred;

Compiler *compiler_new(void) { return calloc(1, sizeof(Compiler)); }

void compiler_free(Compiler *c) {
    if (!c) return;
    while (c->deferred) {
        Deferred *deferred = c->deferred;
        c->deferred = deferred->older;
        deferred->release(deferred->data);
        free(deferred);
    }
    while (c->chunks) {
        Chunk *chunk = c->chunks;
        c->chunks = chunk->older;
        free(chunk);
    }
#ifdef __GLIBC__
    // Otherwise the host's process keeps the pages of a large model's compilation for good.
    if (c->bytes_held > (size_t)16 << 20) malloc_trim(0);
#endif
    free(c);
}

bool compiler_try(Compiler *c, void (*work)(void *data), void *data) {
    jmp_buf landing;
    jmp_buf *outer = c->landing;
    c->landing = &landing;
    if (setjmp(landing)) {
        c->landing = outer;
        return false;
    }
    work(data);
    c->landing = outer;
    return true;
}

void compiler_unwind(Compiler *c) { longjmp(*c->landing, 1); }

void compiler_exhausted(Compiler *c) {
    c->out_of_memory = true;
    compiler_unwind(c);
}

void compiler_defer(Compiler *c, void (*release)(void *data), void *data) {
    // Not from the arena, whose failure would unwind past the chance to release `data`.
    Deferred *deferred = malloc(sizeof *deferred);
    if (!deferred) {
        release(data);
        compiler_exhausted(c);
    }
    *deferred = (Deferred){c->deferred, release, data};
    c->deferred = deferred;
}

static char *new_chunk(Compiler *c, size_t bytes) {
    c->is_full = bytes > max_bytes_held - c->bytes_held;
    if (c->is_full) compiler_exhausted(c);
    Chunk *chunk = calloc(1, sizeof(Chunk) + bytes);
    if (!chunk) compiler_exhausted(c);
    chunk->older = c->chunks;
    c->chunks = chunk;
    c->bytes_held += bytes;
    return chunk->bytes;
}

// Even an empty request gets an address of its own, since addresses are keys.
static size_t aligned(size_t bytes) {
    size_t unit = alignof(max_align_t);
    return bytes ? (bytes + unit - 1) / unit * unit : unit;
}

void *compiler_alloc(Compiler *c, size_t bytes) {
    if (bytes > CHUNK_BYTES / 4) return new_chunk(c, bytes);
    size_t rounded = aligned(bytes);
    if (rounded > c->room) {
        c->next = new_chunk(c, CHUNK_BYTES);
        c->room = CHUNK_BYTES;
    }
    char *memory = c->next;
    c->next += rounded;
    c->room -= rounded;
    return memory;
}

void *compiler_copy(Compiler *c, const void *data, size_t bytes) {
    void *copy = compiler_alloc(c, bytes);
    if (bytes) memcpy(copy, data, bytes);
    return copy;
}

// A full buffer is left as it is for one of twice the size, which later rounds then fit.
void *compiler_scratch(Compiler *c, size_t bytes) {
    size_t rounded = aligned(bytes);
    if (rounded > c->scratch_bytes - c->scratch_used) {
        size_t larger = 2 * (c->scratch_bytes + rounded);
        c->scratch = compiler_alloc(c, larger);
        c->scratch_bytes = larger;
        c->scratch_used = 0;
    }
    c->scratch_used += rounded;
    return c->scratch + c->scratch_used - rounded;
}

void compiler_reuse_scratch(Compiler *c) { c->scratch_used = 0; }

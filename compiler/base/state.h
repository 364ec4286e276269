// The inside of a Compiler, for the files of this folder only.
#ifndef TD_BASE_STATE_H
#define TD_BASE_STATE_H

#include <setjmp.h>

#include "base/map.h"
#include "base/text.h"

#define MOST_COMPILER_GIB 4

struct Compiler {
    struct Chunk *chunks;
    char *next; // The unused part of the chunk being filled, and its size.
    size_t room;
    size_t bytes_held;
    char *scratch;
    size_t scratch_bytes, scratch_used;
    struct Deferred *deferred;
    jmp_buf *landing; // Of the innermost compiler_try.

    bool out_of_memory, is_full; // The second if that is by our own limit.
    Text report;
    Map reported; // The text of each error in `report`.
};

#endif

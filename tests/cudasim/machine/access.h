// A warp's access to memory: checked, counted and carried out.
#pragma once

#include "machine/warp.h"

typedef enum { LOAD, STORE, UPDATE } Use;
enum { MAX_ACCESS = 32 };

typedef struct Access Access;
struct Access {
    Space space;
    Use use;
    u32 size;
    bool is_strong, is_noncoherent, is_uncounted;
    // For UPDATE: gives the new value from the old one, which is left in `data`.
    u64 (*update)(Warp *w, const Instruction *i, u32 lane, u64 old, Space space);
    u64 address[32];
    u8 data[32][MAX_ACCESS];
};

// Sets all but `data`.
void begin_access(Access *a, const Warp *w, Space space, Use use, u32 size, Operand base,
                  s64 offset);
void perform(Warp *w, const Instruction *i, Access *a, u32 mask);

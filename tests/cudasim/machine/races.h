// Finds accesses to the same bytes that nothing orders. Each cell of a region remembers its last
// write and a summary of its reads, as stamps: when, by which thread and by which instruction.
#pragma once

#include "machine/warp.h"

typedef u64 Stamp;
enum {
    THREAD_BITS = 1023,
    SEVERAL_LANES = 1 << 10, // Other lanes of the warp made the same access.
    SEVERAL_WARPS = 1 << 11,
    STRONG = 1 << 12, // Atomic, volatile, relaxed, acquire or release.
    PC_SHIFT = 13,
    PC_LIMIT = (1 << 17) - 1,
    TIME_SHIFT = 30,
};

void begin_launch(Block *b);
void begin_block(Block *b);
void end_block(Block *b);
void order_block(Block *b);
void order_lanes(Warp *w, u32 group);
void release_writes(Block *b); // A fence.

// One instruction's access to one region.
typedef struct {
    Warp *w;
    const Instruction *i;
    Region *region;
    Stamp stamp;   // Of lane 0.
    Stamp horizon; // Everything before it is ordered.
    bool is_noncoherent;
} Witness;

Witness witness(Warp *w, const Instruction *i, Region *region, u32 size, bool is_strong);
void check_read(const Witness *s, u64 cell, u32 lane);
Stamp merge_read(const Witness *s, Stamp old, u32 lane);
void check_write(const Witness *s, u64 cell, u32 lane, const u8 *value);

ALWAYS_INLINE void note_read(const Witness *s, u64 offset, u32 size, u32 lane) {
    const Region *r = s->region;
    for (u64 cell = offset >> r->shift, end = (offset + size) >> r->shift; cell < end; cell++) {
        if (r->writes[cell] >= s->horizon) check_read(s, cell, lane);
        if (s->stamp & STRONG) continue;
        Stamp old = r->reads[cell];
        if (old < s->horizon)
            r->reads[cell] = s->stamp + lane;
        else if (!(old & SEVERAL_WARPS) || old >> TIME_SHIFT < s->w->block->barrier_time)
            r->reads[cell] = merge_read(s, old, lane);
    }
}

// Call it before the bytes change: writing what another thread wrote is no race.
ALWAYS_INLINE void note_write(const Witness *s, u64 offset, u32 size, u32 lane, const u8 *value) {
    const Region *r = s->region;
    for (u64 cell = offset >> r->shift, end = (offset + size) >> r->shift; cell < end; cell++) {
        if (r->writes[cell] < s->horizon && r->reads[cell] < s->horizon)
            r->writes[cell] = s->stamp + lane;
        else
            check_write(s, cell, lane, value + ((cell << r->shift) - offset));
    }
}

#include "machine/races.h"

#include <inttypes.h>
#include <stdio.h>

static u64 tick(Block *b) {
    if (++b->now >> (64 - TIME_SHIFT)) give_up("too many synchronisations for the race detector");
    return b->now;
}

void begin_launch(Block *b) {
    b->launch_time = tick(b);
    b->finished.count = 0;
}

void begin_block(Block *b) {
    b->barrier_time = tick(b);
    b->times = (BlockTimes){b->now, 0};
    b->has_acquired = false;
}

void end_block(Block *b) {
    if (b->times.released) PUSH(b->finished, b->times);
}

void order_block(Block *b) { b->barrier_time = tick(b); }

void release_writes(Block *b) { b->times.released = tick(b); }

void order_lanes(Warp *w, u32 group) {
    u64 now = tick(w->block), known[32] = {0};
    if (group == w->live) {
        w->sync_time = now;
        return;
    }
    FOR_MASK(a, group) FOR_LANES(b) known[b] = MAX(known[b], w->pair_times[a][b]);
    FOR_MASK(b, group) known[b] = now;
    FOR_MASK(a, group) memcpy(w->pair_times[a], known, sizeof known);
}

// Cells are as large as the smallest access that the launch has made, so they are never shared by
// accesses that do not overlap. Stamps from earlier launches are harmless wherever they land.
static void fit_cells(Region *r, u32 shift, u64 launch) {
    u64 count = (r->size >> shift) + 1, **arrays[] = {&r->writes, &r->reads};
    for (int a = 0; a < 2; a++) {
        u64 *old = *arrays[a], *cells = count > r->capacity ? zeroed(count * sizeof(Stamp)) : old;
        if (r->launch == launch)
            for (u64 c = count; c--;) cells[c] = old[c >> (r->shift - shift)];
        if (cells != old) free(old);
        *arrays[a] = cells;
    }
    r->capacity = MAX(r->capacity, count);
    r->launch = launch;
    r->shift = shift;
}

Witness witness(Warp *w, const Instruction *i, Region *region, u32 size, bool is_strong) {
    Block *b = w->block;
    u32 shift = __builtin_ctz(size);
    if (region->launch != b->launch_time || shift < region->shift)
        fit_cells(region, shift, b->launch_time);
    u64 pc = MIN(i - b->kernel->code.at, PC_LIMIT);
    return (Witness){
        w,
        i,
        region,
        .stamp = b->now << TIME_SHIFT | pc << PC_SHIFT | (is_strong ? STRONG : 0) | w->first_thread,
        .horizon = (region == &b->shared ? b->barrier_time : b->launch_time) << TIME_SHIFT,
    };
}

static bool in_this_warp(const Warp *w, Stamp stamp) {
    return stamp >> TIME_SHIFT >= w->block->times.start && !(stamp & SEVERAL_WARPS) &&
           (stamp & THREAD_BITS & ~31) == w->first_thread;
}

// A block that reads a flag is taken to see all that any block did before its last fence.
static bool was_released(const Block *b, u64 time) {
    if (!b->has_acquired) return false;
    if (time >= b->times.start) return time < b->times.released;
    u32 low = 0, high = b->finished.count;
    while (low < high) {
        u32 middle = (low + high) / 2;
        if (b->finished.at[middle].start <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low && time < b->finished.at[low - 1].released;
}

ALWAYS_INLINE bool is_ordered(const Witness *s, Stamp stamp, u32 lane) {
    const Warp *w = s->w;
    const Block *b = w->block;
    u64 time = stamp >> TIME_SHIFT;
    if (stamp < s->horizon || (time >= b->times.start && time < b->barrier_time)) return true;
    if (in_this_warp(w, stamp)) {
        u32 other = stamp & 31;
        if (other == lane && !(stamp & SEVERAL_LANES)) return true;
        if (time < w->sync_time || time < w->pair_times[lane][other]) return true;
    }
    return was_released(b, time);
}

static _Noreturn void race(const Witness *s, u64 cell, u32 lane, const char *mine, Stamp stamp,
                           const char *theirs) {
    const Block *b = s->w->block;
    char who[64] = "another thread of the block";
    if (stamp >> TIME_SHIFT < b->times.start)
        strcpy(who, "another block");
    else if (!(stamp & (SEVERAL_LANES | SEVERAL_WARPS)))
        snprintf(who, sizeof who, "thread %u of the block", (u32)(stamp & THREAD_BITS));
    u32 pc = stamp >> PC_SHIFT & PC_LIMIT, line = pc < PC_LIMIT ? b->kernel->code.at[pc].line : 0;
    Text text = line ? source_line(b->kernel->program->source, line) : (Text){"unknown", 7};
    fault(s->w, s->i, lane, CUDA_ERROR_LAUNCH_FAILED,
          "%s-memory race: nothing orders this %s at offset %" PRIu64
          " after the %s by %s (PTX line %u: %.*s)",
          s->region == &b->shared ? "shared" : "global", mine, cell << s->region->shift, theirs,
          who, line, TEXT(text));
}

// A loop around atom.cas starts from a plain read, which is allowed to be stale.
static bool may_overlap(const Witness *s, Stamp write, Stamp read) {
    return write & STRONG && (read & STRONG || s->w->block->kernel->has_compare_and_swap);
}

void check_read(const Witness *s, u64 cell, u32 lane) {
    Stamp write = s->region->writes[cell];
    if (s->is_noncoherent) race(s, cell, lane, "non-coherent read", write, "write");
    if (is_ordered(s, write, lane) || may_overlap(s, write, s->stamp)) return;
    if ((write & (SEVERAL_LANES | STRONG)) == SEVERAL_LANES && in_this_warp(s->w, write)) return;
    race(s, cell, lane, "read", write, "write");
}

Stamp merge_read(const Witness *s, Stamp old, u32 lane) {
    Stamp mine = s->stamp + lane;
    if (is_ordered(s, old, lane)) return mine;
    if (old >> TIME_SHIFT < s->w->block->times.start) return old;
    return mine | (in_this_warp(s->w, old) ? SEVERAL_LANES : SEVERAL_WARPS);
}

void check_write(const Witness *s, u64 cell, u32 lane, const u8 *value) {
    Region *r = s->region;
    Stamp mine = s->stamp + lane, read = r->reads[cell], write = r->writes[cell];
    if (!is_ordered(s, read, lane) && !may_overlap(s, mine, read))
        race(s, cell, lane, "write", read, "read");
    if (!is_ordered(s, write, lane)) {
        if (mine & write & STRONG) {
            mine = merge_read(s, write, lane);
        } else {
            if (memcmp(r->data + (cell << r->shift), value, 1u << r->shift))
                race(s, cell, lane, "write", write, "differing write");
            mine |= SEVERAL_LANES;
        }
    }
    r->writes[cell] = mine;
}

#include "machine/access.h"

#include <inttypes.h>

#include "machine/races.h"

static const char *const use_names[] = {"read", "write", "atomic update"};

void begin_access(Access *a, const Warp *w, Space space, Use use, u32 size, Operand base,
                  s64 offset) {
    a->space = space;
    a->use = use;
    a->size = size;
    a->is_strong = a->is_noncoherent = a->is_uncounted = false;
    const u64 *wide = lanes(w, base);
    const u32 *narrow = lanes(w, base);
    // Addresses in the small spaces wrap at 32 bits, whatever register holds them.
    u64 kept = space == SHARED || !(base & WIDE) ? UINT32_MAX : UINT64_MAX;
    if (base & WIDE)
        FOR_LANES(l) a->address[l] = (wide[l] + offset) & kept;
    else
        FOR_LANES(l) a->address[l] = (narrow[l] + offset) & kept;
}

// The states of the bytes that are not WRITTEN, ORed with one another and with WRITTEN.
ALWAYS_INLINE u64 unusual_states(const u8 *state, u32 size) {
    u64 unusual = 0;
    for (u32 done = 0; done < size; done += 8) {
        u64 word = 0x0101010101010101;
        memcpy(&word, state + done, MIN(size, 8));
        unusual |= word ^ 0x0101010101010101;
    }
    return unusual;
}

static void check_states(Warp *w, const Instruction *i, const Access *a, const Region *r,
                         u64 offset, u32 lane) {
    const char *use = use_names[a->use];
    if (memchr(r->state + offset, GAP, a->size))
        fault(w, i, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
              "out of bounds: address %" PRIu64 " is in no shared variable (%s of %u bytes)",
              offset, use, a->size);
    // NVRTC joins neighbouring loads of shared memory, rounds up to a power of two, and drops the
    // excess.
    bool is_widened = r == &w->block->shared && a->size >= 4 &&
                      !memchr(r->state + offset, UNWRITTEN, a->size / 2 + 1);
    if (a->use != STORE && !is_widened)
        fault(w, i, lane, CUDA_ERROR_LAUNCH_FAILED,
              "uninitialised %s memory: %s of %u bytes at offset %" PRIu64 " of %" PRIu64,
              r == &w->block->shared ? "shared" : "global", use, a->size, offset, r->size);
}

// `size` and `use` are constants in each copy of this loop.
ALWAYS_INLINE void move_bytes(Warp *w, const Instruction *i, Access *a, Region *r, u64 base,
                              u32 mask, u32 size, Use use) {
    bool finds_races = w->block->launch->finds_races;
    Witness s = finds_races ? witness(w, i, r, size, a->is_strong) : (Witness){0};
    s.is_noncoherent = a->is_noncoherent;
    u8 *data = r->data, *state = r->state;
    FOR_MASK(l, mask) {
        u64 offset = a->address[l] - base;
        u64 unusual = state ? unusual_states(state + offset, size) : 0;
        if (use == STORE ? unusual & ~0x0101010101010101 : unusual)
            check_states(w, i, a, r, offset, l);
        if (use == LOAD) {
            if (finds_races) note_read(&s, offset, size, l);
            memcpy(a->data[l], data + offset, size);
        } else if (use == STORE) {
            if (finds_races) note_write(&s, offset, size, l, a->data[l]);
            memcpy(data + offset, a->data[l], size);
            if (unusual) memset(state + offset, WRITTEN, size);
        } else {
            u64 value = 0;
            memcpy(&value, data + offset, MIN(size, 8));
            memcpy(a->data[l], &value, 8);
            value = a->update(w, i, l, value, base ? GLOBAL : SHARED);
            if (finds_races) note_write(&s, offset, size, l, (u8 *)&value);
            memcpy(data + offset, &value, MIN(size, 8));
        }
    }
}

static void access_region(Warp *w, const Instruction *i, Access *a, Region *r, u64 base, u32 mask) {
#define SIZED(size)                                                                                \
    case size:                                                                                     \
        if (a->use == LOAD)                                                                        \
            move_bytes(w, i, a, r, base, mask, size, LOAD);                                        \
        else                                                                                       \
            move_bytes(w, i, a, r, base, mask, size, STORE);                                       \
        break;
    if (a->use == UPDATE)
        move_bytes(w, i, a, r, base, mask, a->size, UPDATE);
    else
        switch (a->size) { SIZED(1) SIZED(2) SIZED(4) SIZED(8) SIZED(16) SIZED(32) }
}

static u32 lanes_within(const Access *a, u64 base, u64 size) {
    u32 inside = 0;
    if (size >= a->size) FOR_LANES(l) inside |= (u32)(a->address[l] - base <= size - a->size) << l;
    return inside;
}

// The sectors of one request, each with a bit for every byte of it that is used.
static u32 list_sectors(const Access *a, u32 mask, u64 sectors[32], u32 used[32]) {
    u32 count = 0, bytes = ALL_LANES >> (SECTOR - a->size);
    u64 highest = 0;
    FOR_MASK(l, mask) {
        u64 sector = a->address[l] / SECTOR;
        u32 n = sector > highest ? 0 : count;
        while (n && sectors[n - 1] != sector) n--;
        if (!n) {
            sectors[count] = sector;
            used[count] = 0;
            n = ++count;
            highest = MAX(highest, sector);
        }
        used[n - 1] |= bytes << a->address[l] % SECTOR;
    }
    return count;
}

static void count_traffic(Block *b, const Access *a, Allocation *allocation, u32 mask,
                          bool is_store) {
    u64 sectors[32], first = allocation->base / SECTOR;
    u32 used[32], count = list_sectors(a, mask, sectors, used);
    u32 **blocks = &allocation->sector_blocks[is_store], used_bytes = 0, in_block = 0,
        in_launch = 0;
    if (!*blocks) *blocks = zeroed((allocation->region.size / SECTOR + 2) * sizeof(u32));
    for (u32 n = 0; n < count; n++) {
        u32 *last = &(*blocks)[sectors[n] - first];
        used_bytes += __builtin_popcount(used[n]);
        in_block += *last != b->serial;
        in_launch += *last < b->first_serial;
        *last = b->serial;
    }
    Counts *c = &b->launch->counts;
    *(is_store ? &c->store_bytes : &c->load_bytes) += __builtin_popcount(mask) * a->size;
    *(is_store ? &c->store_used_bytes : &c->load_used_bytes) += used_bytes;
    *(is_store ? &c->store_sectors : &c->load_sectors) += count;
    *(is_store ? &c->block_store_sectors : &c->block_load_sectors) += in_block;
    *(is_store ? &c->distinct_store_sectors : &c->distinct_load_sectors) += in_launch;
}

static Allocation *allocation_for(Warp *w, const Instruction *i, const Access *a, u32 lane) {
    Block *b = w->block;
    if (!b->recent || !holds(b->recent, a->address[lane], a->size)) {
        Reason why;
        b->recent = reach(a->address[lane], a->size, b->launch->device, b->launch->peers, why);
        if (!b->recent)
            fault(w, i, lane, CUDA_ERROR_ILLEGAL_ADDRESS, "%s (global %s of %u bytes)", why,
                  use_names[a->use], a->size);
    }
    if (a->use != LOAD && b->recent->is_read_only)
        fault(w, i, lane, CUDA_ERROR_ILLEGAL_ADDRESS, "write to read-only memory");
    return b->recent;
}

static void access_global(Warp *w, const Instruction *i, Access *a, u32 mask) {
    while (mask) {
        Allocation *allocation = allocation_for(w, i, a, __builtin_ctz(mask));
        u32 inside = mask & lanes_within(a, allocation->base, allocation->region.size);
        access_region(w, i, a, &allocation->region, allocation->base, inside);
        if (allocation->origin != OF_MODULE) {
            if (a->use != STORE) count_traffic(w->block, a, allocation, inside, false);
            if (a->use != LOAD) count_traffic(w->block, a, allocation, inside, true);
        }
        mask &= ~inside;
    }
}

static void check_bounds(Warp *w, const Instruction *i, const Access *a, u32 mask, u64 size,
                         const char *space) {
    FOR_MASK(l, mask & ~lanes_within(a, 0, size))
    fault(w, i, l, CUDA_ERROR_ILLEGAL_ADDRESS,
          "out of bounds: address %" PRId64 " is outside %s memory (%s of %u bytes)",
          (s64)a->address[l], space, use_names[a->use], a->size);
}

static void access_private(Warp *w, const Instruction *i, Access *a, Space space, u32 mask) {
    Launch *launch = w->block->launch;
    u32 frame = launch->kernel->frame_bytes;
    if (a->use == UPDATE || (space == PARAM && a->use == STORE))
        fault(w, i, __builtin_ctz(mask), CUDA_ERROR_INVALID_ADDRESS_SPACE,
              "%s in a space that does not allow it", use_names[a->use]);
    if (space == PARAM) {
        check_bounds(w, i, a, mask, launch->kernel->parameter_bytes, "parameter");
        FOR_MASK(l, mask) memcpy(a->data[l], launch->parameters + a->address[l], a->size);
        return;
    }
    check_bounds(w, i, a, mask, frame, "local");
    FOR_MASK(l, mask) {
        u8 *at = w->frames + l * frame + a->address[l];
        memcpy(a->use == LOAD ? a->data[l] : at, a->use == LOAD ? at : a->data[l], a->size);
    }
    if (!a->is_uncounted) launch->counts.local_bytes += __builtin_popcount(mask) * a->size;
}

static void access_space(Warp *w, const Instruction *i, Access *a, Space space, u32 mask) {
    Block *b = w->block;
    if (space == SHARED) {
        check_bounds(w, i, a, mask, b->shared.size, "shared");
        access_region(w, i, a, &b->shared, 0, mask);
        if (!a->is_uncounted) b->launch->counts.shared_bytes += __builtin_popcount(mask) * a->size;
    } else if (space == LOCAL || space == PARAM) {
        access_private(w, i, a, space, mask);
    } else {
        access_global(w, i, a, mask);
    }
}

void perform(Warp *w, const Instruction *i, Access *a, u32 mask) {
    u32 misaligned = 0;
    FOR_LANES(l) misaligned |= (u32)((a->address[l] & (a->size - 1)) != 0) << l;
    FOR_MASK(l, misaligned & mask)
    fault(w, i, l, CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned %s of %u bytes at 0x%" PRIx64,
          use_names[a->use], a->size, a->address[l]);
    for (Space space = SHARED; a->space == GENERIC && space <= PARAM; space++) {
        u32 inside = mask & lanes_within(a, WINDOW(space), 1ull << 32);
        FOR_MASK(l, inside) a->address[l] -= WINDOW(space);
        if (inside) access_space(w, i, a, space, inside);
        mask &= ~inside;
    }
    if (mask) access_space(w, i, a, a->space, mask);
}

#include "machine/memory.h"

#include <inttypes.h>
#include <stdio.h>

enum { ALIGNMENT = 256, GUARD = 1 << 20, HOST_PAGE = 4096, REMEMBERED_FREES = 4096 };

static VEC(Allocation *) allocations; // In order of address.
static u64 next_address = DEVICE_BASE;

static struct { u64 base, size; } freed[REMEMBERED_FREES];
static u64 free_count;

static u32 count_below(u64 address) {
    u32 low = 0, high = allocations.count;
    while (low < high) {
        u32 middle = (low + high) / 2;
        if (allocations.at[middle]->base < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static Allocation *insert(Allocation allocation) {
    u32 index = count_below(allocation.base);
    PUSH(allocations, NULL);
    memmove(allocations.at + index + 1, allocations.at + index,
            (allocations.count - 1 - index) * sizeof *allocations.at);
    return allocations.at[index] = duplicate(&allocation, sizeof allocation);
}

Allocation *new_device_allocation(u64 size, Origin origin, int device) {
    u8 *data = calloc(2, size);
    if (!data) return NULL;
    // An odd multiple, because the driver promises no more alignment than this.
    u64 base = round_up(next_address + GUARD, 2 * ALIGNMENT) + ALIGNMENT;
    next_address = base + size;
    return insert((Allocation){base, {data, data + size, .size = size}, origin, .device = device});
}

Allocation *new_host_allocation(u64 size, int device) {
    void *data;
    if (posix_memalign(&data, HOST_PAGE, size)) return NULL;
    memset(data, 0xff, size);
    return insert((Allocation){(uintptr_t)data, {data, .size = size}, PINNED, .device = device});
}

void free_allocation(Allocation *allocation) {
    u32 index = count_below(allocation->base);
    allocations.count--;
    memmove(allocations.at + index, allocations.at + index + 1,
            (allocations.count - index) * sizeof *allocations.at);
    freed[free_count % REMEMBERED_FREES].base = allocation->base;
    freed[free_count++ % REMEMBERED_FREES].size = allocation->region.size;
    free(allocation->region.data);
    free(allocation->region.writes);
    free(allocation->region.reads);
    free(allocation->sector_blocks[0]);
    free(allocation->sector_blocks[1]);
    free(allocation);
}

Allocation *next_allocation(u64 address) {
    u32 index = count_below(address);
    return index < allocations.count ? allocations.at[index] : NULL;
}

static Allocation *previous_allocation(u64 address) {
    u32 count = count_below(address + 1);
    return count ? allocations.at[count - 1] : NULL;
}

Allocation *find_allocation(u64 address) {
    Allocation *allocation = previous_allocation(address);
    return allocation && holds(allocation, address, 1) ? allocation : NULL;
}

static void explain_miss(u64 address, Reason why) {
    for (u32 f = 0; f < REMEMBERED_FREES; f++) {
        if (address - freed[f].base >= freed[f].size) continue;
        snprintf(why, sizeof(Reason),
                 "use after free: offset %" PRIu64 " of a freed allocation of %" PRIu64 " bytes",
                 address - freed[f].base, freed[f].size);
        return;
    }
    const Allocation *near = previous_allocation(address);
    if (!near || address - near->base > near->region.size + GUARD / 2) {
        near = next_allocation(address);
        if (near && near->base - address > GUARD / 2) near = NULL;
    }
    if (near)
        snprintf(why, sizeof(Reason),
                 "out of bounds: offset %" PRId64 " of an allocation of %" PRIu64 " bytes",
                 (s64)(address - near->base), near->region.size);
    else
        snprintf(why, sizeof(Reason), "out of bounds: 0x%" PRIx64 " is %s", address,
                 address < DEVICE_BASE ? "neither device memory nor pinned" : "in no allocation");
}

Allocation *reach(u64 address, u64 size, int device, u32 peers, Reason why) {
    Allocation *a = previous_allocation(address);
    if (!a || !holds(a, address, size)) {
        explain_miss(address, why);
    } else if (device != ANY_DEVICE && !on_host(a) && a->device != device &&
               (a->origin != ON_DEVICE || !(peers >> a->device & 1))) {
        snprintf(why, sizeof(Reason),
                 "cross-device access: device %d has no access to this memory of device %d", device,
                 a->device);
    } else {
        return a;
    }
    return NULL;
}

// The one address space of all devices, and what is remembered about each byte of it.
#pragma once

#include "base.h"

enum { MAX_DEVICES = 16, SECTOR = 32 };

// No host can map these addresses. The windows hold the generic addresses of the other spaces.
#define DEVICE_BASE 0x0002000000000000ull
#define WINDOW_BASE 0x0003000000000000ull
#define WINDOW(space) (WINDOW_BASE + ((u64)(space) << 32))

enum { UNWRITTEN = 0, WRITTEN = 1, GAP = 2 };

typedef struct {
    u8 *data;
    u8 *state; // For each byte. NULL for the host's memory, whose writes are not seen.
    u64 size;
    // The last write and reads of each cell of 1 << shift bytes, for finding races.
    u64 *writes, *reads;
    u64 capacity;
    u64 launch; // When the launch that chose `shift` began.
    u32 shift;
} Region;

typedef enum { ON_DEVICE, OF_MODULE, PINNED } Origin;

typedef struct {
    u64 base;
    Region region;
    Origin origin;
    int device;
    bool is_read_only;
    u32 *sector_blocks[2]; // The last block that read each sector, and that wrote it.
} Allocation;

static inline bool on_host(const Allocation *a) { return a->origin == PINNED; }
static inline bool holds(const Allocation *a, u64 address, u64 size) {
    return address - a->base < a->region.size && size <= a->region.size - (address - a->base);
}

// Both give NULL when the host cannot back it. Device addresses are never used again.
Allocation *new_device_allocation(u64 size, Origin origin, int device);
Allocation *new_host_allocation(u64 size, int device);
void free_allocation(Allocation *allocation);
Allocation *find_allocation(u64 address);
Allocation *next_allocation(u64 address); // The first that starts at or after it.

// The allocation through which a device may reach these bytes. Otherwise NULL, with the reason.
// `peers` has a bit for each device whose memory it may use.
typedef char Reason[256];
Allocation *reach(u64 address, u64 size, int device, u32 peers, Reason why);
enum { ANY_DEVICE = -1 };

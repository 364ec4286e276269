// What the simulated driver offers to stand-ins for NVIDIA's other libraries.
#pragma once

#include "errors.h"
#include "machine/memory.h"

#define FOR_LIBRARIES __attribute__((visibility("default")))

// Simulated memory, with UNWRITTEN or WRITTEN for each byte. The host's has no `state`.
typedef struct {
    u8 *data, *state;
} View;

// False after a report, unless all the bytes are in one allocation of that device.
FOR_LIBRARIES bool cudasimView(u64 address, u64 bytes, int device, View *view);

// The current context's, or -1.
FOR_LIBRARIES int cudasimDevice(void);

// Queues `run` on a copy of `data`. `fields` are for the journal's line.
FOR_LIBRARIES CUresult cudasimEnqueue(void *stream, CUresult (*run)(const void *data),
                                      const void *data, size_t bytes, const char *fields);

// What the driver asks of the machine: to run one grid.
#pragma once

#include "errors.h"
#include "ptx/program.h"

// README.md says what each means.
#define LAUNCH_COUNTS(X)                                                                           \
    X(instructions)                                                                                \
    X(load_bytes)                                                                                  \
    X(store_bytes)                                                                                 \
    X(load_used_bytes)                                                                             \
    X(store_used_bytes)                                                                            \
    X(load_sectors)                                                                                \
    X(store_sectors)                                                                               \
    X(distinct_load_sectors)                                                                       \
    X(distinct_store_sectors)                                                                      \
    X(block_load_sectors)                                                                          \
    X(block_store_sectors)                                                                         \
    X(local_bytes)                                                                                 \
    X(shared_bytes)                                                                                \
    X(atomics)                                                                                     \
    X(barriers)

#define COUNT_FIELD(name) u64 name;
typedef struct {
    LAUNCH_COUNTS(COUNT_FIELD)
} Counts;

typedef struct {
    const Kernel *kernel;
    u32 grid[3], block[3], dynamic_shared;
    const u8 *parameters;
    int device;
    u32 peers;
    bool finds_races, is_reversed;
    Counts counts;
} Launch;

// Runs the blocks one after another. A fault is reported and ends the launch.
CUresult run_launch(Launch *launch);

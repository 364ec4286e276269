// The ranks of this job, and the engines that move tensors among them. A function that fails leaves
// a message in td_last_error().
#ifndef TD_RUNTIME_DIST_WORLD_H
#define TD_RUNTIME_DIST_WORLD_H

#include "runtime/dist/plugin.h"

#include <limits.h>

// world.c. Joins the job on first use. `*mpi` is NULL in a world of one that has needed no MPI.
bool td_world_join(World *world, MpiPlugin **mpi);
bool td_mpi_check(const char *fault); // Of what the plug-in gives.

// The plug-in beside this copy of the runtime, if there is one.
bool td_find_mpi_plugin(char path[PATH_MAX]);

// stdlib/dist.td has these numbers too. A barrier is only the ranks' agreement, and has no tensors.
typedef enum {
    COLLECTIVE_REDUCE,
    COLLECTIVE_BROADCAST,
    COLLECTIVE_GATHER,
    COLLECTIVE_BARRIER
} CollectiveKind;

// One transfer of dense memory, on the CPU or on one GPU.
typedef struct {
    CollectiveKind kind;
    int setting; // The Reduction, or the rank that sends.
    DType dtype;
    int64_t count;
    void *to;
    const void *from; // It may be `to`, except in a gather.
} Exchange;

// nccl.c. All ranks call the first together, and it tells whether they can all use NCCL there.
bool td_nccl_prepare(MpiPlugin *mpi, int gpu, bool *is_usable);
bool td_nccl_run(const Exchange *exchange, int gpu);

#endif

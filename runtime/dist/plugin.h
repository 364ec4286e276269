// What the runtime asks of its MPI plug-in. Nothing of MPI's own shows here, so one runtime serves
// whichever MPI the plug-in was built with.
//
// A function that gives a string gives NULL for success, and otherwise a message that lasts until
// the next call. Calls are made while holding the plug-in's lock.
#ifndef TD_RUNTIME_DIST_PLUGIN_H
#define TD_RUNTIME_DIST_PLUGIN_H

#include "runtime/dtype.h"

#include <pthread.h>

#define TD_MPI_PLUGIN_FILE "libtdmpi.so"
#define TD_MPI_PLUGIN_SYMBOL "td_mpi_plugin_1" // The number changes whenever this file does.

typedef enum { REDUCE_SUM, REDUCE_MIN, REDUCE_MAX } Reduction;

typedef struct {
    int rank, size, local_rank;
} World;

// What two ranks were about to do. Each text is a place in a program, a line end, and then a
// description.
typedef struct {
    int ranks[2];
    const char *texts[2]; // NULL if all ranks agree.
} Dispute;

typedef struct {
    // Every copy of the runtime in the process shares the plug-in, and so these.
    pthread_mutex_t lock;
    World world; // Its size is 0 until it has started.

    // `communicator` points to a Fortran handle, or is NULL for all of the launcher's ranks.
    const char *(*start)(const int *communicator);

    // Comes before every other collective. Only the descriptions must be equal.
    const char *(*agree)(const char *text, Dispute *dispute);

    // `to` may be `from`, except in a gather. The types are u8, and those of 32 bits or more.
    const char *(*all_reduce)(void *to, const void *from, int64_t count, DType t, Reduction how);
    const char *(*broadcast)(void *data, int64_t bytes, int root);
    const char *(*all_gather)(void *to, const void *from, int64_t bytes);
} MpiPlugin;

#endif

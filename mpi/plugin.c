// The MPI plug-in: see runtime/dist/plugin.h. It is the only file that needs MPI.
#include "runtime/dist/plugin.h"

#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// MPI counts in an int, so larger things go in pieces.
#ifndef MOST_AT_ONCE
#define MOST_AT_ONCE (1 << 28)
#endif

extern MpiPlugin plugin __asm__(TD_MPI_PLUGIN_SYMBOL);

static MPI_Comm ranks;
static pid_t starter; // The process that started MPI, if that was done here.
static char *disputed[2];

static const char *describe_failure(int status) {
    static char words[MPI_MAX_ERROR_STRING], message[sizeof words + 16];
    int length;
    MPI_Error_string(status, words, &length);
    snprintf(message, sizeof message, "MPI failed: %s", words);
    return message;
}

#define TRY(call)                                                                                  \
    do {                                                                                           \
        int status = (call);                                                                       \
        if (status != MPI_SUCCESS) return describe_failure(status);                                \
    } while (0)

static int piece_of(int64_t rest) { return rest < MOST_AT_ONCE ? (int)rest : MOST_AT_ONCE; }

static MPI_Datatype mpi_type(DType t) {
    switch (t) {
    case DT_I32: return MPI_INT32_T;
    case DT_I64: return MPI_INT64_T;
    case DT_U32: return MPI_UINT32_T;
    case DT_U64: return MPI_UINT64_T;
    case DT_F32: return MPI_FLOAT;
    case DT_F64: return MPI_DOUBLE;
    default: return MPI_UINT8_T;
    }
}

static const char *all_reduce(void *to, const void *from, int64_t count, DType t, Reduction how) {
    MPI_Op op = how == REDUCE_SUM ? MPI_SUM : how == REDUCE_MIN ? MPI_MIN : MPI_MAX;
    for (int64_t done = 0; done < count; done += MOST_AT_ONCE) {
        int64_t offset = done * dtype_bytes(t);
        const void *own = to == from ? MPI_IN_PLACE : (const char *)from + offset;
        TRY(MPI_Allreduce(own, (char *)to + offset, piece_of(count - done), mpi_type(t), op,
                          ranks));
    }
    return NULL;
}

static const char *broadcast(void *data, int64_t bytes, int root) {
    for (int64_t done = 0; done < bytes; done += MOST_AT_ONCE)
        TRY(MPI_Bcast((char *)data + done, piece_of(bytes - done), MPI_BYTE, root, ranks));
    return NULL;
}

static const char *all_gather(void *to, const void *from, int64_t bytes) {
    if (bytes <= MOST_AT_ONCE / plugin.world.size) {
        TRY(MPI_Allgather(from, (int)bytes, MPI_BYTE, to, (int)bytes, MPI_BYTE, ranks));
        return NULL;
    }
    memcpy((char *)to + plugin.world.rank * bytes, from, (size_t)bytes);
    const char *fault = NULL;
    for (int rank = 0; !fault && rank < plugin.world.size; rank++)
        fault = broadcast((char *)to + rank * bytes, bytes, rank);
    return fault;
}

// FNV-1a, without the top bit.
static int64_t hash_of(const char *text) {
    uint64_t hash = UINT64_C(14695981039346656037);
    for (; *text; text++) hash = (hash ^ (unsigned char)*text) * UINT64_C(1099511628211);
    return (int64_t)(hash >> 1);
}

static const char *share_text(const char *own, int root, char **shared) {
    int64_t bytes = (int64_t)strlen(own) + 1;
    TRY(MPI_Bcast(&bytes, 1, MPI_INT64_T, root, ranks));
    free(*shared);
    *shared = plugin.world.rank == root ? strdup(own) : malloc((size_t)bytes);
    return *shared ? broadcast(*shared, bytes, root) : "out of memory";
}

static const char *agree(const char *text, Dispute *dispute) {
    *dispute = (Dispute){0};
    int64_t own = hash_of(strchr(text, '\n')), extremes[] = {own, -own}, first = own;
    TRY(MPI_Allreduce(MPI_IN_PLACE, extremes, 2, MPI_INT64_T, MPI_MAX, ranks));
    if (extremes[0] == -extremes[1]) return NULL;
    TRY(MPI_Bcast(&first, 1, MPI_INT64_T, 0, ranks));
    dispute->ranks[1] = own == first ? plugin.world.size : plugin.world.rank;
    TRY(MPI_Allreduce(MPI_IN_PLACE, &dispute->ranks[1], 1, MPI_INT, MPI_MIN, ranks));
    for (int side = 0; side < 2; side++) {
        const char *fault = share_text(text, dispute->ranks[side], &disputed[side]);
        if (fault) return fault;
        dispute->texts[side] = disputed[side];
    }
    return NULL;
}

// A rank that has failed just leaves, and the launcher stops the job. One that has finished says so
// until all have, so that a rank which still waits for it gets an error.
static void finish(int status, void *unused) {
    (void)unused;
    int has_finished;
    if (status != 0 || getpid() != starter || MPI_Finalized(&has_finished) || has_finished) return;
    if (pthread_mutex_trylock(&plugin.lock) != 0) return;
    fflush(NULL);
    Dispute dispute;
    do {
        if (agree("\nthe end of its program", &dispute)) return;
    } while (dispute.texts[0]);
    MPI_Finalize();
}

static const char *start_mpi(bool may_start) {
    int has_started, has_finished, level;
    TRY(MPI_Initialized(&has_started));
    TRY(MPI_Finalized(&has_finished));
    if (has_finished) return "MPI has been finalised";
    if (has_started) return NULL;
    if (!may_start)
        return "the host has not started MPI, or has started another one than the plug-in's";
    TRY(MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level));
    starter = getpid();
    return on_exit(finish, NULL) ? "out of memory" : NULL;
}

static const char *start(const int *communicator) {
    const char *fault = start_mpi(!communicator);
    if (fault) return fault;
    MPI_Comm given = communicator ? MPI_Comm_f2c(*communicator) : MPI_COMM_WORLD, neighbours;
    if (given == MPI_COMM_NULL || given == (MPI_Comm)0)
        return "that is not a communicator's handle";
    // A copy keeps our messages apart from the host's.
    TRY(MPI_Comm_dup(given, &ranks));
    TRY(MPI_Comm_set_errhandler(ranks, MPI_ERRORS_RETURN));
    World world;
    TRY(MPI_Comm_rank(ranks, &world.rank));
    TRY(MPI_Comm_size(ranks, &world.size));
    TRY(MPI_Comm_split_type(ranks, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &neighbours));
    TRY(MPI_Comm_rank(neighbours, &world.local_rank));
    TRY(MPI_Comm_free(&neighbours));
    plugin.world = world;
    return NULL;
}

__attribute__((visibility("default"))) MpiPlugin plugin = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .start = start,
    .agree = agree,
    .all_reduce = all_reduce,
    .broadcast = broadcast,
    .all_gather = all_gather,
};

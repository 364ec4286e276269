// Collectives on NCCL, which is loaded for the first of them and set up over MPI. They are queued
// on the thread's stream, like kernels. The plug-in's lock guards the state here.
#include "runtime/dist/nccl.h"

#include "runtime/cuda/internal.h"
#include "runtime/dist/world.h"
#include "runtime/error.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define AS_FIELD(name, ...) int (*name)(__VA_ARGS__);
static struct {
    NCCL_CALLS(AS_FIELD)
    const char *(*ncclGetErrorString)(int);
} nccl;

// A rank has one GPU for NCCL: that of its first collective.
static bool was_tried;
static void *communicator;
static int own_gpu;

static bool load(void) {
    const char *chosen = secure_getenv("TD_NCCL");
    if (chosen && strcmp(chosen, "none") == 0) return false;
    void *library = dlopen(chosen && *chosen ? chosen : "libnccl.so.2", RTLD_LAZY | RTLD_NODELETE);
    bool ok = library != NULL;
#define AS_LOOKUP(name, ...) ok = ok && (nccl.name = dlsym(library, #name));
    NCCL_CALLS(AS_LOOKUP)
    AS_LOOKUP(ncclGetErrorString, int)
    return ok;
}

// Makes `*holds` true only if it is on every rank.
static bool all_say(MpiPlugin *mpi, bool *holds) {
    return td_mpi_check(mpi->all_reduce(holds, holds, 1, DT_U8, REDUCE_MIN));
}

// NCCL refuses ranks that share a GPU, and they then do without it.
static bool connect_ranks(MpiPlugin *mpi, int gpu) {
    NcclId id = {0};
    bool can = load() && (mpi->world.rank != 0 || nccl.ncclGetUniqueId(&id) == 0);
    if (!all_say(mpi, &can)) return false;
    if (!can) return true;
    if (!td_mpi_check(mpi->broadcast(&id, sizeof id, 0)) || !td_gpu_enter(gpu)) return false;
    void *made = NULL;
    can = td_gpu_leave(nccl.ncclCommInitRank(&made, mpi->world.size, id, mpi->world.rank) == 0);
    if (!all_say(mpi, &can)) return false;
    communicator = can ? made : NULL;
    own_gpu = gpu;
    return true;
}

bool td_nccl_prepare(MpiPlugin *mpi, int gpu, bool *is_usable) {
    if (!was_tried && !connect_ranks(mpi, gpu)) return false;
    was_tried = true;
    *is_usable = communicator && gpu == own_gpu;
    return !communicator || all_say(mpi, is_usable);
}

static int nccl_type(DType t) {
    static const int types[] = {[DT_I32] = NCCL_I32, [DT_U32] = NCCL_U32, [DT_I64] = NCCL_I64,
                                [DT_U64] = NCCL_U64, [DT_F32] = NCCL_F32, [DT_F64] = NCCL_F64};
    return dtype_bytes(t) == 1 ? NCCL_U8 : types[t];
}

static int queue(const Exchange *x, void *stream) {
    static const int ops[] = {
        [REDUCE_SUM] = NCCL_SUM, [REDUCE_MIN] = NCCL_MIN, [REDUCE_MAX] = NCCL_MAX};
    void *to = td_untagged(x->to), *from = td_untagged(x->from);
    size_t count = (size_t)x->count, bytes = count * (size_t)dtype_bytes(x->dtype);
    if (x->kind == COLLECTIVE_REDUCE)
        return nccl.ncclAllReduce(from, to, count, nccl_type(x->dtype), ops[x->setting],
                                  communicator, stream);
    if (x->kind == COLLECTIVE_BROADCAST)
        return nccl.ncclBroadcast(from, to, bytes, NCCL_U8, x->setting, communicator, stream);
    return nccl.ncclAllGather(from, to, bytes, NCCL_U8, communicator, stream);
}

bool td_nccl_run(const Exchange *exchange, int gpu) {
    if (!td_gpu_enter(gpu)) return false;
    int status = queue(exchange, td_gpu_stream(gpu));
    return td_gpu_leave(status == 0 || td_fail("NCCL failed: %s", nccl.ncclGetErrorString(status)));
}

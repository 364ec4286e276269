// A stand-in for NCCL on the simulated GPU, over the MPI that the process has started. It holds a
// caller to the documented contract: one id, a GPU for each rank, and memory on that GPU. With
// NCCLSIM_JOURNAL, rank 0 lists the collectives in that file.
#include "runtime/dist/nccl.h"

#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int cuCtxGetDevice(int *device);
int cuMemcpyDtoHAsync_v2(void *to, uintptr_t from, size_t bytes, void *stream);
int cuMemcpyHtoDAsync_v2(uintptr_t to, const void *from, size_t bytes, void *stream);
int cuStreamSynchronize(void *stream);

#define AS_DECLARATION(name, ...) int name(__VA_ARGS__);
NCCL_CALLS(AS_DECLARATION)

enum { SUCCESS = 0, CUDA_ERROR = 1, INVALID_ARGUMENT = 4, INVALID_USAGE = 5, MOST_RANKS = 8 };

static struct { int rank, size, device; } only;

const char *ncclGetErrorString(int status) {
    return status == CUDA_ERROR ? "unhandled cuda error" : "invalid use";
}

int ncclGetUniqueId(NcclId *id) {
    snprintf(id->bytes, sizeof id->bytes, "made by %d", (int)getpid());
    return SUCCESS;
}

int ncclCommInitRank(void **communicator, int size, NcclId id, int rank) {
    NcclId first = id;
    int devices[MOST_RANKS];
    if (size > MOST_RANKS || cuCtxGetDevice(&only.device)) return CUDA_ERROR;
    MPI_Comm_rank(MPI_COMM_WORLD, &only.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &only.size);
    MPI_Bcast(&first, sizeof first, MPI_BYTE, 0, MPI_COMM_WORLD);
    MPI_Allgather(&only.device, 1, MPI_INT, devices, 1, MPI_INT, MPI_COMM_WORLD);
    if (rank != only.rank || size != only.size || !id.bytes[0] || memcmp(&id, &first, sizeof id))
        return INVALID_ARGUMENT;
    for (int i = 0; i < size; i++)
        for (int j = 0; j < i; j++)
            if (devices[i] == devices[j]) return INVALID_USAGE;
    *communicator = &only;
    return SUCCESS;
}

static MPI_Datatype mpi_type(int type) {
    const MPI_Datatype types[] = {
        [NCCL_U8] = MPI_UINT8_T,  [NCCL_I32] = MPI_INT32_T,  [NCCL_U32] = MPI_UINT32_T,
        [NCCL_I64] = MPI_INT64_T, [NCCL_U64] = MPI_UINT64_T, [NCCL_F32] = MPI_FLOAT,
        [NCCL_F64] = MPI_DOUBLE};
    return types[type];
}

static size_t bytes_of(size_t count, int type) {
    int bytes;
    MPI_Type_size(mpi_type(type), &bytes);
    return count * (size_t)bytes;
}

// Gives room for a copy from every rank, with `bytes` of `from` at the start; or NULL.
static char *begin(const char *name, const void *from, size_t bytes, void *communicator,
                   void *stream) {
    const char *path = getenv("NCCLSIM_JOURNAL");
    FILE *journal = path && only.rank == 0 ? fopen(path, "a") : NULL;
    if (journal) fprintf(journal, "%s %zu\n", name, bytes), fclose(journal);
    int device;
    if (communicator != &only || cuCtxGetDevice(&device) || device != only.device) return NULL;
    char *data = malloc(bytes * (size_t)(only.size + 1));
    if (!from || !(cuMemcpyDtoHAsync_v2(data, (uintptr_t)from, bytes, stream) ||
                   cuStreamSynchronize(stream)))
        return data;
    free(data);
    return NULL;
}

static int end(void *to, char *data, size_t skipped, size_t bytes, void *stream) {
    int status = !data || cuMemcpyHtoDAsync_v2((uintptr_t)to, data + skipped, bytes, stream);
    free(data);
    return status ? CUDA_ERROR : SUCCESS;
}

int ncclAllReduce(const void *from, void *to, size_t count, int type, int op, void *communicator,
                  void *stream) {
    char *data = begin("all_reduce", from, bytes_of(count, type), communicator, stream);
    MPI_Op how = op == NCCL_SUM   ? MPI_SUM
                 : op == NCCL_MIN ? MPI_MIN
                 : op == NCCL_MAX ? MPI_MAX
                                  : MPI_PROD;
    if (data) MPI_Allreduce(MPI_IN_PLACE, data, (int)count, mpi_type(type), how, MPI_COMM_WORLD);
    return end(to, data, 0, bytes_of(count, type), stream);
}

int ncclBroadcast(const void *from, void *to, size_t count, int type, int root, void *communicator,
                  void *stream) {
    char *data = begin("broadcast", root == only.rank ? from : NULL, bytes_of(count, type),
                       communicator, stream);
    if (data) MPI_Bcast(data, (int)count, mpi_type(type), root, MPI_COMM_WORLD);
    return end(to, data, 0, bytes_of(count, type), stream);
}

int ncclAllGather(const void *from, void *to, size_t count, int type, void *communicator,
                  void *stream) {
    size_t bytes = bytes_of(count, type);
    char *data = begin("all_gather", from, bytes, communicator, stream);
    if (data)
        MPI_Allgather(data, (int)bytes, MPI_BYTE, data + bytes, (int)bytes, MPI_BYTE,
                      MPI_COMM_WORLD);
    return end(to, data, bytes, bytes * (size_t)only.size, stream);
}

// The part of NCCL's interface that is used, declared from its documentation.
#ifndef TD_RUNTIME_DIST_NCCL_H
#define TD_RUNTIME_DIST_NCCL_H

#include <stddef.h>

typedef struct {
    char bytes[128];
} NcclId;

enum { NCCL_SUM = 0, NCCL_MAX = 2, NCCL_MIN = 3 };
enum {
    NCCL_U8 = 1,
    NCCL_I32 = 2,
    NCCL_U32 = 3,
    NCCL_I64 = 4,
    NCCL_U64 = 5,
    NCCL_F32 = 7,
    NCCL_F64 = 8
};

// Each gives 0 for success. The last two parameters of a collective are a communicator and a
// stream.
#define NCCL_CALLS(X)                                                                              \
    X(ncclGetUniqueId, NcclId *)                                                                   \
    X(ncclCommInitRank, void **, int, NcclId, int)                                                 \
    X(ncclAllReduce, const void *, void *, size_t, int, int, void *, void *)                       \
    X(ncclBroadcast, const void *, void *, size_t, int, int, void *, void *)                       \
    X(ncclAllGather, const void *, void *, size_t, int, void *, void *)

#endif

// One collective, over tensors that all lie on the CPU or on one GPU.
#ifndef TD_RUNTIME_DIST_COLLECTIVE_H
#define TD_RUNTIME_DIST_COLLECTIVE_H

#include "runtime/dist/world.h"
#include "runtime/worker.h"

typedef struct {
    Tensor tensor; // As it travels, with a rank of 1 or more.
    void *result;
    // As the user knows it. A rank of -1 marks one that the library has added.
    DType own_dtype;
    int own_rank;
} Part;

typedef struct {
    Worker *worker;
    const char *site, *title; // The title is as `all_reduce(op="sum")`.
    CollectiveKind kind;
    int setting; // As in an Exchange.
    Part *parts;
    int64_t count;
    int gpu; // -1 for the CPU.
    World world;
    MpiPlugin *mpi;
} Collective;

// agreement.c. Fails on every rank, unless all are about to do the same.
bool td_ranks_agree(const Collective *c);

#endif

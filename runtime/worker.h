// What each thread that runs generated code keeps. Only the runtime sees inside it.
#ifndef TD_RUNTIME_WORKER_H
#define TD_RUNTIME_WORKER_H

#include "runtime/call.h"
#include "runtime/cuda/gpu.h"
#include "runtime/heap.h"
#include "runtime/random/made.h"
#include "runtime/unload.h"

typedef struct TensorFile TensorFile;

typedef struct KeptText {
    struct KeptText *older;
    char chars[];
} KeptText;

struct Worker {
    RuntimeCall *const *calls; // First, where generated code looks for it.
    Heap heap;
    WorkerCell *cell;    // NULL unless it is its thread's own.
    Call *call;          // The call that it is working for.
    bool in_kernel;      // A launch from here is part of another, and is not counted.
    int spread_launches; // For how many more launches its data count as shared among the threads.
    KeptText *texts;     // What td_rt_format has made.
    TensorFile *file;    // The last that was loaded from, since a tree is loaded leaf by leaf.
    WindowPlan *window_plan; // The last that it made for this call, in its heap.
    MadeGenerators generators;
    GpuWork *gpu; // NULL until a call has used one.
};

// This thread's worker, which is made on first use and freed with the thread. NULL if there is not
// enough memory.
Worker *td_worker(void);

// Frees what the worker holds for its call.
void td_worker_reset(Worker *worker);

// Whether the worker's call has been interrupted. On the calling thread this also polls the host.
bool td_worker_should_stop(Worker *worker);

// The third string of a site, as runtime/abi.h describes them.
const char *td_site_template(const char *site);

// Places the last error at `site`, which may be NULL. Returns the failing status, 1.
int64_t td_site_blame(const char *site);

// Reads the next of a value list as a tensor that borrows its data, and moves `*values` past it. A
// scalar is stored in `*element`.
Tensor td_value_next(const Scalar **values, int64_t *element);

#endif

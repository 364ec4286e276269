// The threads that share a launch's tasks.
#ifndef TD_RUNTIME_POOL_H
#define TD_RUNTIME_POOL_H

#include "runtime/abi.h"

// As td_rt_launch, for one task or more. While the pool serves one caller, others run alone.
int64_t td_pool_run(Worker *worker, KernelFunction kernel, const Scalar *captures, int64_t tasks,
                    int64_t task_cycles);

#endif

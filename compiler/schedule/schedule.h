// From fused tensor IR to kernel IR: tiles, lanes, threads and memory.
#ifndef TD_SCHEDULE_SCHEDULE_H
#define TD_SCHEDULE_SCHEDULE_H

#include "ir/ir.h"
#include "schedule/kernel.h"

KernelModule *schedule(const Function *f, const Machine *machine);

#endif

// From fused tensor IR to kernel IR: tiles, lanes, threads and memory.
#ifndef TD_SCHEDULE_SCHEDULE_H
#define TD_SCHEDULE_SCHEDULE_H

#include "ir/ir.h"
#include "schedule/kernel.h"

// What scheduling needs to know of a processor.
typedef struct {
    int vector_bytes, vector_registers;
    int64_t l1_bytes, l2_bytes; // The data caches of one core.
} Machine;

KernelModule *schedule(const Function *f, const Machine *machine);

#endif

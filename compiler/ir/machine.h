// What tiling and scheduling need to know of a processor.
#ifndef TD_IR_MACHINE_H
#define TD_IR_MACHINE_H

#include <stdint.h>

enum { CACHE_LINE = 64 };

typedef struct {
    int vector_bytes, vector_registers;
    int64_t l1_bytes, l2_bytes; // The data caches of one core.
} Machine;

#endif

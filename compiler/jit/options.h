// The inside of td_options.
#ifndef TD_JIT_OPTIONS_H
#define TD_JIT_OPTIONS_H

#include "driver/driver.h"
#include "runtime/include/td/jit.h"

// It owns its strings and its sizes. A zeroed one holds the defaults.
struct td_options {
    Device device;
    char *cpu;
    FixedSize *sizes;
    int size_count;
    bool leaves_sizes_open, skips_cache;
};

// What every compilation with these options asks for, in the compiler's memory.
Request options_request(Compiler *c, const td_options *options);

#endif

// Machine code kept on disk between runs.
#ifndef TD_DRIVER_CACHE_H
#define TD_DRIVER_CACHE_H

#include "cpu/cpu.h"

// As cpu_compile, but the code comes from the cache if it is there, and otherwise goes into it.
// Trouble with the cache is never an error: it only costs a compilation.
CpuCode *cache_compile(Compiler *c, const KernelModule *module, const CpuTarget *target,
                       const char *entry, int threads);

#endif

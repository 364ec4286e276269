// A deep stack that a thread borrows, so that the compiler's recursion does not depend on the
// host's.
#ifndef TD_DRIVER_STACK_H
#define TD_DRIVER_STACK_H

#include "base/compiler.h"

// Runs `work` there under compiler_try, and makes what it raises the last error. A NULL compiler is
// one that there was no memory for.
bool stack_try(Compiler *c, void (*work)(void *data), void *data);

// Makes a lack of memory the last error, in the form of a diagnostic. Returns false.
bool report_out_of_memory(void);

#endif

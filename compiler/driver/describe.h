// Descriptions, as runtime/compiled.h defines them, in the compiler's memory.
#ifndef TD_DRIVER_DESCRIBE_H
#define TD_DRIVER_DESCRIBE_H

#include "driver/driver.h"

// Of a function that is not compiled. `outlines` may be NULL; with them, td_match can be used.
const Description *describe_signature(Compiler *c, const Signature *function,
                                      Tree *const *outlines);

// Of one that has been elaborated, and whose sizes have been chosen.
const Description *describe_executable(Compiler *c, const Executable *executable);

#endif

// The generators that a call has made.
#ifndef TD_RUNTIME_RANDOM_MADE_H
#define TD_RUNTIME_RANDOM_MADE_H

#include "runtime/random/generator.h"

typedef struct {
    int64_t origin; // Which `Generator(...)` of the program made it.
    GeneratorHandle handle;
} MadeGenerator;

typedef struct {
    MadeGenerator *items;
    size_t count, capacity;
} MadeGenerators;

// Drops the call's references, and leaves the list empty.
void td_made_release(MadeGenerators *made);

#endif

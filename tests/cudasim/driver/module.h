// A module, and a kernel's handle.
#pragma once

#include "driver/driver.h"
#include "ptx/program.h"

enum { USUAL_SHARED_BYTES = 48 << 10 };

typedef struct Module Module;

typedef struct {
    Module *module;
    Kernel *kernel;
    u32 most_dynamic_bytes;
} Function;

struct Module {
    Context *context;
    Program program;
    VEC(Function *) functions;
    bool is_unloaded;
};

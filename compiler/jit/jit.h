// The JIT's modules and functions.
#ifndef TD_JIT_INTERNAL_H
#define TD_JIT_INTERNAL_H

#include "jit/options.h"
#include "runtime/module.h"

#include <pthread.h>

// All but the struct itself and the machine code is in the compiler's memory.
typedef struct {
    td_module base;
    Module *module;
    Request request;      // The part that the options decide.
    pthread_mutex_t lock; // Held to use the compiler.
} JitModule;

// A function compiled for some arguments, or the error that compiling it for them gives.
typedef struct Version Version;
struct Version {
    _Atomic(Version *) next;
    const Description *description;
    EntryFunction entry;
    Executable *executable;
    const char *error;
};

typedef struct {
    td_function base;
    JitModule *owner;
    const Signature *signature;
    _Atomic(Version *) versions; // Oldest, and so most specialised, first. The list only grows.
} JitFunction;

// Makes a function of the owner, inside module_try.
JitFunction *jit_function_new(JitModule *owner, const Signature *signature);
void jit_function_unload(JitFunction *function);

// These surround any use of the compiler or LLVM. A fork waits until no thread is between them, so
// that the child inherits no held lock.
void jit_enter(JitModule *module);
void jit_leave(JitModule *module);

#endif

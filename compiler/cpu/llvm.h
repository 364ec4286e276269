// What compiling and loading share in their dealings with LLVM.
#ifndef TD_CPU_LLVM_H
#define TD_CPU_LLVM_H

#include <llvm-c/Error.h>

#include "cpu/cpu.h"

// Readies LLVM for the target's architecture. Any thread may call it, any number of times.
void llvm_start(const CpuTarget *target);

// These take over LLVM's text or error, and give text that lives as long as the compiler.
const char *llvm_take_message(Compiler *c, char *message);
const char *llvm_take_error(Compiler *c, LLVMErrorRef error);

// LLVM ends the process after a fatal error unless its handler never returns. `escape` is this
// thread's handler from now on, and NULL is none.
void llvm_on_fatal_error(void (*escape)(void *data, const char *reason), void *data);

#endif

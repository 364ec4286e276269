// The CPU back end: from kernel IR to machine code through LLVM, and loading that code to run it.
// Failures are raised as diagnostics.
#ifndef TD_CPU_CPU_H
#define TD_CPU_CPU_H

#include "runtime/abi.h"
#include "runtime/processor.h"
#include "schedule/schedule.h"

typedef struct {
    const char *name;                           // As the user would write it.
    const char *triple, *cpu, *tune, *features; // As LLVM takes them.
    Isa isa;
    Machine machine;
    bool has_float_fields; // Instructions that read and set a float's exponent.
    bool divides_quickly;  // A square root and a division beat refining an estimate.
    bool has_byte_dots;    // VNNI, which no level includes.
    bool has_half_dots;    // Quick dot products of bf16s. Only the native target may have them.
} CpuTarget;

// The processor called `name`; NULL or "native" is this machine's. An unknown name is an error.
const CpuTarget *cpu_target(Compiler *c, const char *name);

// The same processor with or without VNNI. Its level must be x86-64-v3 or later to have that.
const CpuTarget *cpu_with_byte_dots(Compiler *c, const CpuTarget *target, bool has_them);

// Raises an error if this machine lacks instructions that code for `target` may use.
void cpu_check_runnable(Compiler *c, const CpuTarget *target);

// The module as optimised LLVM IR, and as assembly.
const char *cpu_llvm_text(Compiler *c, const KernelModule *module, const CpuTarget *target);
const char *cpu_assembly(Compiler *c, const KernelModule *module, const CpuTarget *target);

// A position-independent object file, in the compiler's memory.
typedef struct {
    const char *bytes;
    size_t size;
} CpuObject;

// Objects that link with one another, the runtime and libm.
typedef struct {
    const CpuTarget *target;
    const char *entry; // The symbol of the EntryFunction. All other symbols start with it too.
    VEC(CpuObject) objects;
} CpuCode;

// Compiles on at most `threads` threads, the caller's among them, giving an object for the host
// routine and at most one for each thread. The machine code does not depend on their number.
CpuCode *cpu_compile(Compiler *c, const KernelModule *module, const CpuTarget *target,
                     const char *entry, int threads);

// Code in executable memory. It outlives the compiler, until cpu_unload (which accepts NULL).
typedef struct CpuProgram CpuProgram;

// Starts with cpu_check_runnable.
CpuProgram *cpu_load(Compiler *c, const CpuCode *code);
EntryFunction cpu_entry(const CpuProgram *program);
void cpu_unload(CpuProgram *program);

extern const char cpu_llvm_version[];

#endif

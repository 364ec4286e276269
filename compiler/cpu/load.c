// Linking objects into executable memory with LLVM's JIT. What they call is given to it by address,
// so the process need export nothing.
#include "cpu/llvm.h"

#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// LLVM itself may turn a run of loads or stores into one of the last three.
#define LIBRARY_CALLS(X) X(sin) X(cos) X(tan) X(fmod) X(memcpy) X(memmove) X(memset)

#define AS_IMPORT(name) {#name, (void (*)(void))(name)},
static const struct {
    const char *name;
    void (*address)(void);
} imports[] = {LIBRARY_CALLS(AS_IMPORT)};

struct CpuProgram {
    LLVMOrcLLJITRef jit;
    EntryFunction entry;
    LLVMErrorRef first_report; // It names the cause, where a failed lookup names only the victims.
};

static void keep_report(void *data, LLVMErrorRef error) {
    CpuProgram *program = data;
    if (program->first_report)
        LLVMConsumeError(error);
    else
        program->first_report = error;
}

static LLVMErrorRef define_imports(LLVMOrcLLJITRef jit) {
    LLVMOrcCSymbolMapPair symbols[COUNT_OF(imports)];
    LLVMJITSymbolFlags flags = {.GenericFlags = LLVMJITSymbolGenericFlagsExported |
                                                LLVMJITSymbolGenericFlagsCallable};
    for (int i = 0; i < COUNT_OF(imports); i++)
        symbols[i] = (LLVMOrcCSymbolMapPair){LLVMOrcLLJITMangleAndIntern(jit, imports[i].name),
                                             {(uintptr_t)imports[i].address, flags}};
    LLVMOrcMaterializationUnitRef unit = LLVMOrcAbsoluteSymbols(symbols, COUNT_OF(imports));
    LLVMErrorRef error = LLVMOrcJITDylibDefine(LLVMOrcLLJITGetMainJITDylib(jit), unit);
    if (error) LLVMOrcDisposeMaterializationUnit(unit);
    return error;
}

static LLVMErrorRef link_program(CpuProgram *program, const CpuCode *code) {
    LLVMErrorRef error = LLVMOrcCreateLLJIT(&program->jit, NULL);
    if (error) return error;
    LLVMOrcLLJITRef jit = program->jit;
    LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(jit), keep_report,
                                            program);
    error = define_imports(jit);
    for (int i = 0; i < code->objects.count && !error; i++) {
        CpuObject object = code->objects.items[i];
        error = LLVMOrcLLJITAddObjectFile(
            jit, LLVMOrcLLJITGetMainJITDylib(jit),
            LLVMCreateMemoryBufferWithMemoryRangeCopy(object.bytes, object.size, code->entry));
    }
    LLVMOrcExecutorAddress address = 0;
    if (!error) error = LLVMOrcLLJITLookup(jit, &address, code->entry);
    memcpy(&program->entry, &address, sizeof program->entry);
    return error;
}

CpuProgram *cpu_load(Compiler *c, const CpuCode *code) {
    cpu_check_runnable(c, code->target);
    llvm_start(code->target);
    CpuProgram *program = calloc(1, sizeof *program);
    if (!program) diag_fail(c, (Span){0}, "out of memory while loading compiled code");
    LLVMErrorRef error = link_program(program, code);
    if (error) keep_report(program, error);
    // The lookup can succeed although an object that the entry calls has failed to link.
    if (!program->first_report) return program;
    error = program->first_report;
    program->first_report = NULL;
    cpu_unload(program);
    diag_fail(c, (Span){0}, "cannot load compiled code: %s", llvm_take_error(c, error));
}

EntryFunction cpu_entry(const CpuProgram *program) { return program->entry; }

void cpu_unload(CpuProgram *program) {
    if (!program) return;
    if (program->jit) LLVMConsumeError(LLVMOrcDisposeLLJIT(program->jit));
    LLVMConsumeError(program->first_report);
    free(program);
}

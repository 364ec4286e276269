// Linking objects into executable memory with LLVM's JIT. What they call is given to it by address,
// so the process need export nothing.
#include "cpu/llvm.h"

#include <inttypes.h>
#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Object.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

static void list_routines(FILE *map, LLVMOrcLLJITRef jit, CpuObject object) {
    LLVMMemoryBufferRef bytes =
        LLVMCreateMemoryBufferWithMemoryRange(object.bytes, object.size, "", 0);
    char *message = NULL;
    LLVMBinaryRef binary = LLVMCreateBinary(bytes, NULL, &message);
    LLVMSymbolIteratorRef symbol = binary ? LLVMObjectFileCopySymbolIterator(binary) : NULL;
    for (; symbol && !LLVMObjectFileIsSymbolIteratorAtEnd(binary, symbol);
         LLVMMoveToNextSymbol(symbol)) {
        const char *name = LLVMGetSymbolName(symbol);
        uint64_t size = LLVMGetSymbolSize(symbol);
        LLVMOrcExecutorAddress address = 0;
        if (size) LLVMConsumeError(LLVMOrcLLJITLookup(jit, &address, name));
        if (address) fprintf(map, "%" PRIx64 " %" PRIx64 " %s\n", address, size, name);
    }
    if (symbol) LLVMDisposeSymbolIterator(symbol);
    if (binary) LLVMDisposeBinary(binary);
    LLVMDisposeMessage(message);
    LLVMDisposeMemoryBuffer(bytes);
}

// Linux's profilers look for the names of generated code in this very file.
static void write_perf_map(LLVMOrcLLJITRef jit, const CpuCode *code) {
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)getpid());
    FILE *map = fopen(path, "ae");
    if (!map) return;
    for (int i = 0; i < code->objects.count; i++) list_routines(map, jit, code->objects.items[i]);
    fclose(map);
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
    const char *wants_map = secure_getenv("TD_PERF_MAP");
    if (!error && wants_map && !strcmp(wants_map, "1")) write_perf_map(jit, code);
    memcpy(&program->entry, &address, sizeof program->entry);
    return error;
}

CpuProgram *cpu_load(Compiler *c, const CpuCode *code) {
    cpu_check_runnable(c, code->target);
    llvm_start(code->target);
    CpuProgram *program = calloc(1, sizeof *program);
    if (!program) compiler_exhausted(c);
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

// LLVM's state for the whole process, set up once, and its ways of reporting errors.
#include "cpu/llvm.h"

#include <llvm-c/Core.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm/Config/llvm-config.h>
#include <pthread.h>
#include <stdio.h>

const char cpu_llvm_version[] = LLVM_VERSION_STRING;

static _Thread_local struct {
    void (*escape)(void *data, const char *reason);
    void *data;
} fatal_handler;

void llvm_on_fatal_error(void (*escape)(void *data, const char *reason), void *data) {
    fatal_handler.escape = escape;
    fatal_handler.data = data;
}

static void handle_fatal_error(const char *reason) {
    if (fatal_handler.escape) fatal_handler.escape(fatal_handler.data, reason);
    (void)fprintf(stderr, "LLVM failed: %s\n", reason);
}

// Passes that cost time and leave our code no better, or worse. LLVM has no other way to drop them.
static const char *const options[] = {
    "tdc",
    "-enable-misched=false", // It undoes the interleaving of a wide vector's parts.
    "-disable-machine-licm", // It hoists more constants than there are registers.
    "-disable-lsr", // A quarter of the time, to save one or two scalar instructions a loop.
    "-x86-machine-combiner=false",
    // A short loop across two cache lines can take half as long again, wherever chance links it so.
    "-x86-experimental-pref-innermost-loop-alignment=6",
};

static void start_common(void) {
    LLVMInstallFatalErrorHandler(handle_fatal_error);
    LLVMParseCommandLineOptions(COUNT_OF(options), options, "");
}

#define START(Architecture)                                                                        \
    static void start_##Architecture(void) {                                                       \
        LLVMInitialize##Architecture##TargetInfo();                                                \
        LLVMInitialize##Architecture##Target();                                                    \
        LLVMInitialize##Architecture##TargetMC();                                                  \
        LLVMInitialize##Architecture##AsmPrinter();                                                \
    }
START(X86)
START(AArch64)

void llvm_start(const CpuTarget *target) {
    static pthread_once_t common = PTHREAD_ONCE_INIT, x86 = PTHREAD_ONCE_INIT,
                          aarch64 = PTHREAD_ONCE_INIT;
    pthread_once(&common, start_common);
    if (target->isa == ISA_PORTABLE)
        pthread_once(&aarch64, start_AArch64);
    else
        pthread_once(&x86, start_X86);
}

static void dispose_message(void *message) { LLVMDisposeMessage(message); }
static void dispose_error_message(void *message) { LLVMDisposeErrorMessage(message); }

const char *llvm_take_message(Compiler *c, char *message) {
    compiler_defer(c, dispose_message, message);
    return message;
}

const char *llvm_take_error(Compiler *c, LLVMErrorRef error) {
    char *message = LLVMGetErrorMessage(error);
    compiler_defer(c, dispose_error_message, message);
    return message;
}

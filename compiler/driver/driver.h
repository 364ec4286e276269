// The whole compiler behind a few calls: load a module, compile a function, call it.
//
// Nothing here unwinds. A failure returns NULL or false, and td_last_error() then has the
// diagnostics as the user should see them. One thread at a time compiles from a module, and any
// number may call what it has compiled.
#ifndef TD_DRIVER_DRIVER_H
#define TD_DRIVER_DRIVER_H

#include "cpu/cpu.h"
#include "elaborate/elaborate.h"
#include "runtime/compiled.h"
#include "runtime/error.h"

typedef VEC(const Signature *) SignatureList;

// A program that has been parsed and checked.
typedef struct {
    Compiler *c;
    Algebra algebra;
    const Source *source;
    Program *program;
    SignatureList functions; // Those of the main file, in order.
    DeviceKind default_device;
} Module;

// Diagnostics call the text `name`. Both are copied.
Module *module_from_text(const char *name, const char *text, size_t length,
                         DeviceKind default_device);
Module *module_from_file(const char *path, DeviceKind default_device);

// For elaborate/inspect.h. Even a faulty program gives a module, which has as much as could be
// made: its `program` is NULL unless its files parse. Only a sound one can be compiled. `source` is
// copied.
Module *module_to_inspect(const Source *source, DeviceKind default_device, bool *is_sound);

// Accepts NULL. Free the module's executables first.
void module_free(Module *module);

// A function of the main file. A missing one is an error.
const Signature *module_function(Module *module, const char *name);

// Runs `work` under compiler_try, and makes what it raises the last error. It runs on a deep stack.
bool module_try(Module *module, void (*work)(void *data), void *data);

// A size variable with a fixed value.
typedef struct {
    const char *name;
    int64_t value;
    bool was_found; // Set when a function that is compiled has a size of this name.
} FixedSize;

typedef struct Executable Executable;

// What to compile.
typedef struct {
    const Signature *function; // If NULL, the test at position `test`.
    int test;
    // One for each parameter, as examples of what calls will pass. A NULL one stands for the
    // parameter's default or else its declared type, and a NULL array for all of them.
    Datum *const *arguments;
    Tree **outlines;           // If set, these are used in place of those of the arguments.
    bool specialise;           // Fixes every size to that of the arguments.
    const Executable *earlier; // If set, only those that this, of the same outlines, has likewise.
    FixedSize *sizes;
    int size_count;
    const char *cpu;        // NULL for this machine.
    const Machine *machine; // If not NULL, what to schedule for in place of that: for tests.
    const char *cuda_archs; // As gpu_code_add takes them.
    bool has_gpu;           // If set, plain `cuda` stands for `gpu` and not for the process's GPU.
    int gpu;
    bool use_cache; // The one on disk: see cache.h.
    bool checks_nans;
} Request;

// A function in machine code. With TD_VERIFY=1 in the environment, its IR was verified at each
// step.
struct Executable {
    Module *module;
    const Signature *function; // NULL for a test.
    // Only module_lower leaves these four.
    Tree **outlines;       // For each parameter; NULL where the default is used.
    Entry entry;           // Its function is as elaborated, before any pass.
    const Function *sized; // The entry's function once it is specialised.
    bool *is_required;     // For each IR parameter, whether a FixedSize gave it a value.
    int64_t *fixed;        // For each IR parameter, its fixed value or -1.
    int gpu;               // As in a Description.
    const Description *description;
    LaunchList launches; // Without their kernels.
    bool uses_gpus;
    CpuProgram *code;
};

Executable *module_compile(Module *module, const Request *request);
void executable_free(Executable *executable); // Accepts NULL.

// `arguments` must have the outlines, and any fixed sizes, of those that it was compiled for. Those
// that are `inout` are updated in place. Returns the result, which the caller frees.
Datum *executable_call(const Executable *executable, Datum *const *arguments, Call *call);

// Stops before scheduling, which is the first step that depends on the processor. Sets all of
// `executable` but its launches and code. Unlike the other calls here, it needs a module_try.
const Function *module_lower(Module *module, const Request *request, Executable *executable);
// The same function again, for processors with CpuTarget.has_byte_dots.
const Function *module_lower_for_byte_dots(Module *module, const Executable *executable);

typedef enum { STAGE_IR, STAGE_KERNELS, STAGE_LLVM, STAGE_ASM, STAGE_CUDA, STAGE_PTX } Stage;

// The listing of a stage, which lives as long as the module. For STAGE_IR, `after` may name the
// last step to run: "elaborate", "specialise" or one of transform_passes.
const char *module_emit(Module *module, const Request *request, Stage stage, const char *after);

#endif

// Driving LLVM: routines are shared out among units, and each unit becomes one object.
//
// A unit has its own LLVM context and its own Compiler, so threads share nothing that changes. The
// host routine is a unit by itself, which skips the optimiser and takes the quick code generator.
#include "cpu/translate.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/text.h"
#include "cpu/image.h"
#include "cpu/llvm.h"
#include "runtime/spawn.h"

// The code is already vectorised and unrolled, and nothing here may change a float's rounding.
static const char *const passes = "function(mem2reg,early-cse,simplifycfg,loop-mssa(licm))";

// A `while` is lowered to flags, and repeats in its body the checks that its condition has made.
static const char *const branch_passes =
    "function(mem2reg,early-cse,simplifycfg,jump-threading,"
    "correlated-propagation,early-cse,loop-mssa(licm),simplifycfg)";

// Costs are in about the time that one vector instruction takes to compile. A small host routine
// takes less time than waking a processor can, so it gets no thread of its own.
enum { ROUTINE_COST = 50, LARGE_HOST_COST = 1000, MAX_THREADS = 16 };

typedef enum { OUTPUT_OBJECT, OUTPUT_ASSEMBLY, OUTPUT_LLVM } Output;

typedef struct {
    Translation e;
    VEC(const Routine *) routines;
    const Image *image;
    int64_t cost;
    Output output;
    bool is_quick;
    bool is_wrecked; // By a fatal error, after which LLVM's objects are not safe even to free.
    const Routine *emitting;
    LLVMTargetMachineRef machine;
    CpuObject result; // No bytes after a failure.
} Unit;

static void note_diagnostic(LLVMDiagnosticInfoRef info, void *data) {
    Unit *unit = data;
    if (LLVMGetDiagInfoSeverity(info) == LLVMDSError && !unit->e.error)
        unit->e.error = llvm_take_message(unit->e.c, LLVMGetDiagInfoDescription(info));
}

static void escape_fatal_error(void *data, const char *reason) {
    Unit *unit = data;
    unit->is_wrecked = true;
    translation_fail(&unit->e, "%s", reason);
}

static void open_unit(Unit *unit) {
    Translation *e = &unit->e;
    const CpuTarget *target = e->target;
    LLVMTargetRef architecture;
    char *message;
    if (LLVMGetTargetFromTriple(target->triple, &architecture, &message))
        translation_fail(e, "%s", llvm_take_message(e->c, message));
    unit->machine =
        LLVMCreateTargetMachine(architecture, target->triple, target->cpu, target->features,
                                unit->is_quick ? LLVMCodeGenLevelNone : LLVMCodeGenLevelDefault,
                                LLVMRelocPIC, LLVMCodeModelSmall);
    e->context = LLVMContextCreate();
    LLVMContextSetDiagnosticHandler(e->context, note_diagnostic, unit);
    e->module = LLVMModuleCreateWithNameInContext(e->entry, e->context);
    e->builder = LLVMCreateBuilderInContext(e->context);
    e->frame_builder = LLVMCreateBuilderInContext(e->context);
    LLVMSetTarget(e->module, target->triple);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(unit->machine);
    LLVMSetModuleDataLayout(e->module, layout);
    LLVMDisposeTargetData(layout);
}

static void close_unit(Unit *unit) {
    Translation *e = &unit->e;
    if (unit->is_wrecked || !e->context) return;
    LLVMDisposeBuilder(e->builder);
    LLVMDisposeBuilder(e->frame_builder);
    LLVMContextDispose(e->context);
    LLVMDisposeTargetMachine(unit->machine);
}

static void verify(Translation *e) {
    char *message;
    bool is_broken = LLVMVerifyModule(e->module, LLVMReturnStatusAction, &message);
    const char *complaint = llvm_take_message(e->c, message);
    if (is_broken) translation_fail(e, "%s", complaint);
}

// Instruction selection moves loads from one address up to join their neighbours. In a helper that
// keeps a tile in nearly all the registers they would then be spilled, but volatile ones stay put.
static void pin_vector_loads(LLVMValueRef function) {
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block))
        for (LLVMValueRef at = LLVMGetFirstInstruction(block); at; at = LLVMGetNextInstruction(at))
            if (LLVMIsALoadInst(at) && LLVMGetTypeKind(LLVMTypeOf(at)) == LLVMVectorTypeKind)
                LLVMSetVolatile(at, true);
}

static void optimise(Unit *unit) {
    Translation *e = &unit->e;
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    bool has_scalar_while = false;
    VEC_EACH (routine, unit->routines) has_scalar_while |= routine->has_scalar_while;
    LLVMErrorRef error =
        LLVMRunPasses(e->module, has_scalar_while ? branch_passes : passes, unit->machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (error) translation_fail(e, "%s", llvm_take_error(e->c, error));
    VEC_EACH (routine, unit->routines)
        if (routine->kind == ROUTINE_HELPER) pin_vector_loads(routine_function(e, routine));
}

static void dispose_buffer(void *buffer) { LLVMDisposeMemoryBuffer(buffer); }

static CpuObject generate(Unit *unit) {
    Translation *e = &unit->e;
    if (unit->output == OUTPUT_LLVM) {
        const char *text = llvm_take_message(e->c, LLVMPrintModuleToString(e->module));
        return (CpuObject){text, strlen(text)};
    }
    LLVMCodeGenFileType type = unit->output == OUTPUT_OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
    LLVMMemoryBufferRef buffer;
    char *message;
    if (LLVMTargetMachineEmitToMemoryBuffer(unit->machine, e->module, type, &message, &buffer))
        translation_fail(e, "%s", llvm_take_message(e->c, message));
    compiler_defer(e->c, dispose_buffer, buffer);
    if (e->error) compiler_unwind(e->c);
    return (CpuObject){LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)};
}

static void build_unit(void *data) {
    Unit *unit = data;
    open_unit(unit);
    VEC_EACH (routine, unit->routines) {
        unit->emitting = routine;
        translate_routine(&unit->e, routine);
    }
    unit->emitting = NULL;
    if (unit->image) translate_image(&unit->e, unit->image);
    verify(&unit->e);
    if (!unit->is_quick) optimise(unit);
    unit->result = generate(unit);
}

// Units that threads take in turn.
typedef struct {
    Unit *units;
    int count;
    atomic_int taken;
} Batch;

static void *build_units(void *data) {
    Batch *batch = data;
    for (int i = batch->taken++; i < batch->count; i = batch->taken++) {
        Unit *unit = &batch->units[i];
        llvm_on_fatal_error(escape_fatal_error, unit);
        compiler_try(unit->e.c, build_unit, unit);
        llvm_on_fatal_error(NULL, NULL);
        close_unit(unit);
    }
    return NULL;
}

// LLVM ends the process if it runs out of memory. So where address space is limited, we first see
// that there is enough: so much for each thread, and for each instruction.
static void require_room(Compiler *c, const Batch *batch, int threads) {
    size_t bytes = (size_t)threads * (32 << 20);
    for (int i = 0; i < batch->count; i++) bytes += (size_t)batch->units[i].cost * 2048;
    void *room = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED) compiler_exhausted(c);
    munmap(room, bytes);
}

// A thread that cannot be started leaves its share to the others.
static void build_batch(Compiler *c, Batch *batch, int threads) {
    require_room(c, batch, threads);
    llvm_start(batch->units[0].e.target);
    pthread_t helpers[MAX_THREADS];
    int started = 0;
    while (started + 1 < threads && td_spawn(&helpers[started], build_units, batch, 0)) started++;
    build_units(batch);
    for (int i = 0; i < started; i++) pthread_join(helpers[i], NULL);
    for (const Unit *unit = batch->units; unit < batch->units + batch->count; unit++) {
        if (unit->result.bytes) continue;
        if (!unit->e.error) compiler_exhausted(c);
        diag_internal(c, "cannot generate code for %s: %s",
                      unit->emitting ? unit->emitting->name : "the processor", unit->e.error);
    }
}

static int64_t block_cost(const Translation *e, StepList steps) {
    int64_t cost = 0;
    VEC_EACH (step, steps) {
        int instructions = step->kind == STEP_OP ? op_info[step->op].cost : 1;
        cost += (int64_t)instructions * part_count(e, step->dtype, step->lanes);
        cost += block_cost(e, step->bodies[0]) + block_cost(e, step->bodies[1]);
    }
    return cost;
}

static void free_compiler(void *c) { compiler_free(c); }

static Unit new_unit(Compiler *c, const CpuTarget *target, const char *entry, Output output) {
    Compiler *own = compiler_new();
    if (!own) compiler_exhausted(c);
    compiler_defer(c, free_compiler, own);
    return (Unit){.e = {.c = own, .target = target, .entry = entry}, .output = output};
}

typedef struct {
    const Routine *routine;
    int64_t cost;
    int position;
} Share;

static int costliest_first(const void *a, const void *b) {
    const Share *x = a, *y = b;
    return x->cost == y->cost ? x->position - y->position : x->cost < y->cost ? 1 : -1;
}

// Each routine, costliest first, goes to the unit that has least to do.
static void share_out(Compiler *c, const KernelModule *module, Unit *units, int unit_count) {
    int count = module->routines.count;
    Share *shares = NEW_ARRAY(c, Share, count);
    VEC_EACH (routine, module->routines) {
        int64_t cost = ROUTINE_COST + block_cost(&units->e, routine->body);
        shares[routine_at] = (Share){routine, cost, routine_at};
    }
    if (unit_count > 1) qsort(shares, count, sizeof *shares, costliest_first);
    for (int i = 0; i < count; i++) {
        Unit *idlest = units;
        for (int j = 1; j < unit_count; j++)
            if (units[j].cost < idlest->cost) idlest = &units[j];
        idlest->cost += shares[i].cost;
        VEC_PUSH(c, idlest->routines, shares[i].routine);
    }
}

static int at_most(int n, int limit) { return n < limit ? n : limit; }

// The built units, the host's last.
static Batch *build_module(Compiler *c, const KernelModule *module, const CpuTarget *target,
                           const char *entry, Output output, int threads) {
    threads = threads < 1 ? 1 : at_most(threads, MAX_THREADS);
    int kernel_units = at_most(threads, module->routines.count);
    Batch *batch = NEW(c, Batch);
    batch->count = kernel_units + 1;
    batch->units = NEW_ARRAY(c, Unit, batch->count);
    for (int i = 0; i < batch->count; i++) batch->units[i] = new_unit(c, target, entry, output);
    share_out(c, module, batch->units, kernel_units);
    Unit *host = &batch->units[kernel_units];
    host->is_quick = true;
    VEC_PUSH(c, host->routines, module->host);
    int busy = kernel_units + (block_cost(&host->e, module->host->body) > LARGE_HOST_COST);
    build_batch(c, batch, busy ? at_most(threads, busy) : 1);
    return batch;
}

CpuCode *cpu_compile(Compiler *c, const KernelModule *module, const CpuTarget *target,
                     const char *entry, int threads) {
    const Batch *batch = build_module(c, module, target, entry, OUTPUT_OBJECT, threads);
    CpuCode *code = NEW(c, CpuCode);
    code->target = target;
    code->entry = entry;
    for (int i = 0; i < batch->count; i++) VEC_PUSH(c, code->objects, batch->units[i].result);
    return code;
}

CpuObject cpu_compile_image(const Image *image, const CpuTarget *target) {
    Unit unit = new_unit(image->c, target, "td", OUTPUT_OBJECT);
    unit.image = image;
    build_batch(image->c, &(Batch){.units = &unit, .count = 1}, 1);
    return unit.result;
}

static const char *module_text(Compiler *c, const KernelModule *module, const CpuTarget *target,
                               Output output) {
    const Batch *batch = build_module(c, module, target, "td", output, 1);
    Text text = {0};
    for (int i = 0; i < batch->count; i++) {
        if (i) text_append(c, &text, "\n", 1);
        text_append(c, &text, batch->units[i].result.bytes, batch->units[i].result.size);
    }
    return text_string(&text);
}

const char *cpu_llvm_text(Compiler *c, const KernelModule *module, const CpuTarget *target) {
    return module_text(c, module, target, OUTPUT_LLVM);
}

const char *cpu_assembly(Compiler *c, const KernelModule *module, const CpuTarget *target) {
    return module_text(c, module, target, OUTPUT_ASSEMBLY);
}

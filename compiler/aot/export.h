// A function on its way into a library. Failures are raised.
#ifndef TD_AOT_EXPORT_H
#define TD_AOT_EXPORT_H

#include "aot/link.h"
#include "driver/driver.h"
#include "runtime/library.h"

// A function that is ready to be scheduled for any processor.
typedef struct {
    Executable executable; // Without kernels or code.
    const Function *ir;    // NULL if there is no function.
} Lowered;

// A parameter of the dense form in C.
typedef struct {
    const char *name; // As td would call it.
    DType dtype;
    bool is_address, is_written;
    const char *shape; // Of a result, as "f32[H, W]"; otherwise NULL.
} DenseParameter;

typedef struct {
    const char *obstacle; // Why the function has no dense form, or NULL.
    VEC(DenseParameter) parameters;
    VEC(SizeStep) steps;
    VEC(DenseValue) values;
} DensePlan;

typedef struct {
    Lowered function;
    Lowered *defaults; // For each parameter.
    DensePlan dense;
    const char *dense_symbol, *handle_symbol; // The first is NULL if there is no dense form.
} ExportPlan;

typedef VEC(ExportPlan) ExportList;

static inline const Signature *plan_signature(const ExportPlan *plan) {
    return plan->function.executable.function;
}

typedef struct {
    ExportList exports;
    VEC(const CpuTarget *) targets; // The plainest first.
    const char *prefix;             // Of every symbol.
    bool is_listed;                 // It has TD_LIBRARY_SYMBOL, of which a link can hold only one.
    int main;                       // As in Library.
    Device device;                  // Likewise.
    const char *cuda_archs;
    bool use_cache; // For the GPUs' code.
} Contents;

// export.c. Every parameter that can be is left for the caller to give, even if it has a default.
ExportPlan plan_export(Module *module, const Request *request);

// dense_plan.c
DensePlan plan_dense_form(Compiler *c, const Executable *e);

// objects.c
ObjectList library_objects(Compiler *c, const Contents *contents);

// header.c. The first chooses the symbols, which all start with `prefix`.
void name_exports(Compiler *c, ExportList exports, const char *prefix);
const char *header_text(Compiler *c, ExportList exports, const char *prefix, const char *remarks);

#endif

// What `tdc compile` puts in a library beside the machine code, and the calls that serve it.
//
// A library's C functions are stubs: each widens its arguments into an array and calls the runtime
// with its Export. The symbols here end in TD_LAYOUT_VERSION, so code and a runtime that disagree
// on any layout never meet.
#ifndef TD_RUNTIME_LIBRARY_H
#define TD_RUNTIME_LIBRARY_H

#include "runtime/compiled.h"
#include "runtime/processor.h"

_Static_assert(TD_LAYOUT_VERSION == 1, "rename the symbols that end in _1");

// A function in machine code, for one or more levels of processor.
typedef struct {
    const Description *description; // NULL if there is no function.
    int64_t runtime_calls;          // The code may use any of so many. Set for an export.
    EntryFunction entries[ISA_COUNT];
    EntryFunction vnni_entries[ISA_COUNT]; // Where not NULL, what is run if there is VNNI too.
    EntryFunction amd_entry; // If not NULL, what AMD's processors run in place of ISA_AVX2's.
} Versions;

// The dense form's *numbers* are the C arguments, and then the result of each step in turn.
typedef enum {
    SIZE_CONST,
    SIZE_ADD,
    SIZE_MUL,
    SIZE_DIV,
    SIZE_MOD,
    SIZE_LESSER,
    SIZE_GREATER
} SizeOp;
typedef struct {
    int64_t constant;
    int32_t op;          // A SizeOp.
    int32_t left, right; // Positions among the numbers.
} SizeStep;

// An argument or a result of the dense form.
typedef struct {
    const char *name;
    int32_t parameter;       // -1 for a result.
    int32_t dtype, rank;     // A string is DT_STR.
    int32_t number;          // Its value or, if it is written or has axes, its address.
    int32_t sizes[MAX_RANK]; // Numbers too.
    int32_t argument_slot;   // The first that it fills, or -1.
    int32_t result_slot;     // The first that it comes back in, or -1.
} DenseValue;

typedef struct {
    int32_t argument_count, step_count, value_count;
    const char *const *names; // Of the C arguments.
    const SizeStep *steps;
    const DenseValue *values; // The arguments come first.
} DenseForm;

typedef struct {
    Versions code;
    // For each parameter, the function that computes its default from the arguments that it has a
    // `given` form for.
    const Versions *defaults;
    const char *place, *excerpt;
    DenseForm dense;
} Export;

typedef struct {
    const Export *const *exports;
    int32_t count;
    int32_t main;  // The function that an executable runs unless it is told another; -1 for none.
    Device device; // The default one that it was compiled for.
} Library;

// A shared library exports a pointer to its Library under this name, and an executable has one.
#define TD_LIBRARY_SYMBOL "td_library_1"

// What the stubs call. The form on handles has one for each parameter, and then the result's
// address.
TD_API td_status td_dense_call_1(const Export *function, const Scalar *arguments);
TD_API td_status td_handle_call_1(const Export *function, const Scalar *arguments);

// The best version that this machine can run, or NULL after a failure.
EntryFunction td_choose_version(const Versions *versions);

// Places the last error at a parameter, or with -1 at the function. Returns false.
bool td_export_blame(const Export *function, int parameter);

// As td_compiled_call.
td_status td_export_call(const Export *function, td_value *const *arguments, int count,
                         td_value *destination, td_value **out);

#endif

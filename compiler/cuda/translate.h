// What the parts of the translation to CUDA C share. A step's value is one name or literal a lane,
// so constants, splats and shuffles write no code.
#ifndef TD_CUDA_TRANSLATE_H
#define TD_CUDA_TRANSLATE_H

#include "base/text.h"
#include "schedule/kernel.h"

typedef struct {
    Compiler *c;
    const Routine *routine;
    Text *text;
    int depth;
    const char ***values; // By step id, and then by lane.
    int name_count;
    const char *attempt; // The label that ends the innermost, or NULL.
} Writer;

void write_kernel(Compiler *c, Text *text, const Routine *routine, const char *name);

void write_line(Writer *w, const char *format, ...) PRINTF_LIKE(2, 3);
const char *new_name(Writer *w, const char *prefix);

// Gives each of the step's lanes a name, which the caller then declares.
const char **name_lanes(Writer *w, const Step *step);

// A scalar operand has the same value in every lane. The second gives NULL for a missing mask.
const char *operand_lane(Writer *w, const Step *step, int operand, int lane);
const char *optional_lane(Writer *w, const Step *step, int operand, int lane);

// Expressions, which are to be assigned to a variable of their type.
const char *c_type(DType t);
const char *c_literal(Compiler *c, DType t, Scalar value);
const char *c_operation(Writer *w, const Step *step, int lane);
const char *c_conversion(Compiler *c, const char *x, DType from, DType to);

void write_load(Writer *w, const Step *step);  // Or a gather.
void write_store(Writer *w, const Step *step); // Or a scatter.
void write_atomic(Writer *w, const Step *step);

// Each parameter's type, with what can be promised of a pointer.
const char **parameter_types(Compiler *c, const Routine *routine);

#endif

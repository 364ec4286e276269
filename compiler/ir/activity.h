// Which values are *active*: they have a derivative by some others that need not be zero.
#ifndef TD_IR_ACTIVITY_H
#define TD_IR_ACTIVITY_H

#include "ir/ir.h"

typedef struct {
    Compiler *c;
    Map active;
    // Instructions that are given active values, but have no derivative by them.
    InstrList obstacles;
    bool has_grown;
} Activity;

// The instructions from the first input's mark up to `derive`, which is not among them.
InstrList derivative_range(const Instr *derive);

// Follows `sources` through the instructions.
Activity activity_find(Compiler *c, ValueList sources, InstrList range);

static inline bool is_active(const Activity *a, const Value *value) {
    return map_get(&a->active, value) != NULL;
}

// Whether it adds or writes to something active that lies outside it.
bool instr_contributes(const Activity *a, const Instr *instr);

// Whether it does that, or has an active result.
bool instr_is_active(const Activity *a, const Instr *instr);

#endif

// Who uses each value of a function.
#ifndef TD_IR_USES_H
#define TD_IR_USES_H

#include "ir/ir.h"

typedef struct {
    int count;       // As an operand, in an index or as a yield.
    InstrList reads; // The uses that read one element.
    int position;    // Of its definition, counting instructions in program order.
    // The first update or loop that would take over its memory, or NULL.
    const Instr *consumer;
} Use;

typedef struct {
    const Function *f;
    Use *table;
} Uses;

Uses uses_find(const Function *f);

static inline const Use *uses_of(const Uses *uses, const Value *value) {
    return &uses->table[value_slot(uses->f, value)];
}

// The position of an instruction that has a result.
static inline int uses_position(const Uses *uses, const Instr *instr) {
    return uses_of(uses, instr->results.items[0])->position;
}

// The position of the first instruction after `instr` that would take over the memory of a tensor
// that it uses, or INT_MAX. Running `instr` later than that would cost a copy.
int uses_deadline(const Uses *uses, const Instr *instr);

#endif

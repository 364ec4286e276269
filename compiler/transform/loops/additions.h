// Finds loops that only add to the tensors which they carry, and never look at a sum.
#ifndef TD_TRANSFORM_LOOPS_ADDITIONS_H
#define TD_TRANSFORM_LOOPS_ADDITIONS_H

#include "ir/uses.h"

typedef struct {
    Compiler *c;
    const Instr *loop;
    const Uses *uses;
    InstrList writes; // Each is the only one of its update.
    Map versions; // For each carried tensor, and each made from it in a step, the first of those.
    Map terms;    // For each write, what it adds or subtracts.
    Map adders;   // The reads whose elements are only added to and written back.
} Additions;

bool additions_find(const Uses *uses, const Instr *loop, Additions *s);

static inline bool additions_have(const Additions *s, const Value *version) {
    return map_get(&s->versions, version);
}

bool write_subtracts(const Instr *write);
static inline const Instr *write_update(const Instr *write) {
    return write->operands.items[0]->block->owner;
}

#endif

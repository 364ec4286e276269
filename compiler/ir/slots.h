// Variables of a pass's own, which it passes through the branches and loops that it builds.
#ifndef TD_IR_SLOTS_H
#define TD_IR_SLOTS_H

#include "ir/build.h"

typedef struct {
    Value *value;
    bool changes_size; // From one step of a loop to the next.
} Slot;
typedef VEC(Slot *) Slots;

// `values` and then those of the slots; and the reverse, which takes the last of `values`.
ValueList slots_after(Compiler *c, ValueList values, Slots slots);
void slots_set(Slots slots, ValueList values);

// The slots are carried after everything else. Ending gives the loop's results, as ir_end_loop
// does.
void slots_carry(Builder *b, Instr *loop, Slots slots);
ValueList slots_end_loop(Builder *b, Instr *loop, Value *again, ValueList next, Slots slots);

#endif

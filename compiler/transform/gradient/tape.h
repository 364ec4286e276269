// Where a reverse sweep keeps what it cannot compute again: values, end to end in a vector.
#ifndef TD_TRANSFORM_GRADIENT_TAPE_H
#define TD_TRANSFORM_GRADIENT_TAPE_H

#include "ir/slots.h"

// A tape is a slot. With NULL for `capacity` it starts empty and doubles as it fills. It lies at
// the builder's placement.
Slot *tape_new(Builder *b, DType dtype, const Index *capacity);
void tape_store(Builder *b, Slot *tape, const Index *offset, Value *value);
Value *tape_load(Builder *b, const Slot *tape, const Index *offset, Type type);

// A *stack* is a tape whose first axis is a loop's step, and whose others are those of `type`.
Slot *stack_new(Builder *b, const Index *steps, Type type);
void stack_store(Builder *b, Slot *stack, const Index *step, Value *value);
Value *stack_load(Builder *b, const Slot *stack, const Index *step);

typedef enum { JOURNAL_RECORDS, JOURNAL_REPLAYS, JOURNAL_IS_IDLE } JournalState;

// A tape that is written, and later read, at a cursor that moves on by itself.
typedef struct {
    Slot *tape, *cursor;
    JournalState state;
} Journal;

Journal *journal_new(Builder *b, DType dtype);
void journal_append(Builder *b, Journal *journal, Value *value);
Value *journal_next(Builder *b, Journal *journal, Type type);
void journal_skip(Builder *b, Journal *journal, const Index *count);

#endif

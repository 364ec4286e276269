// What the builder's files share.
#ifndef TD_IR_BUILD_INTERNAL_H
#define TD_IR_BUILD_INTERNAL_H

#include "ir/build.h"

// An instruction that is in no block yet, and a value that is in no list yet.
Instr *build_instr(Builder *b, InstrKind kind);
Value *build_value(Builder *b, Type type, Block *block);
Value *build_result(Builder *b, Instr *instr, Type type);

// One of the instruction's blocks, inside the current one, and a parameter of a block.
Block *build_block(Builder *b, Instr *owner, int position);
Value *build_param(Builder *b, Block *block, Type type);

// Appends the instruction to the outermost block where it may run.
void build_place(Builder *b, Instr *instr);
void build_place_here(Builder *b, Instr *instr);

// The instruction that equals `probe`, which holds no blocks; it is made and placed if it is new.
// `type` is that of its result, or NULL if it has none. The probe's lists are copied.
Instr *build_shared(Builder *b, Instr probe, const Type *type);

#endif

// What the passes that depend on a row's length share with the one that branches on it for them.
#ifndef TD_TRANSFORM_ROWS_NEEDS_H
#define TD_TRANSFORM_ROWS_NEEDS_H

#include "ir/ir.h"

// Whether a pass suits the instruction, provided that all which it adds to `needs` is >= 0.
typedef bool Needs(Algebra *a, const Instr *rows, IndexList *needs);
Needs repeat_rows_needs, turn_rows_needs, split_bands_needs, batch_passes_needs;

// Whether `turn rows` is known to suit them, if they are many enough.
bool rows_could_turn(Algebra *a, const Instr *rows);

// Whether `jam tables` will give the nest's steps a lane each, and turn what they read just once.
bool columns_will_be_packed(Algebra *a, const Instr *columns);

// Whether it suits, and its needs are known to hold there.
bool needs_hold(Algebra *a, const Instr *rows, Needs *find);

#endif

// An update in its usual form: nests, one inside the other, around a single write.
#ifndef TD_IR_BOX_H
#define TD_IR_BOX_H

#include "ir/rewrite.h"

typedef struct {
    const Instr *nests[MAX_RANK];
    int count;
    const Instr *write;
} Box;

bool box_find(const Instr *update, Box *box);

// Where the box starts along one axis of the base, or NULL unless it runs straight along that.
const Index *box_corner(Algebra *a, const Instr *update, const Box *box, int axis);

// Whether it is all of the base but for a thin rim.
bool box_covers_most(Algebra *a, const Instr *update, const Box *box);

// Whether no element is written twice.
bool box_writes_apart(Algebra *a, const Box *box);

// Whether all that precedes each nest is light, so that it may be computed for each element.
bool box_is_light(const Box *box);

// Copies what gives the written value, into the current block. The axes must be bound.
Value *box_copy_value(Rewriter *r, const Box *box);

// Copies a block but for its last instruction, and all of the box but for its write.
void box_copy_level(Rewriter *r, const Block *block);
Grid box_open(Rewriter *r, const Box *box);

#endif

// Think of a tensor as a checkerboard, or as stripes: an element's *colour* is whether the sum of
// some of its subscripts is odd. A red-black sweep sets one colour and reads the other, so its
// steps do not depend on one another.
#ifndef TD_TRANSFORM_LOOPS_COLOURS_H
#define TD_TRANSFORM_LOOPS_COLOURS_H

#include "ir/ir.h"

// Whether the write keeps to one colour throughout the loop, and the read to the other.
bool colours_differ(Algebra *a, const Instr *loop, const Instr *write, const Instr *read);

// Whether the loop keeps a float total. That is added in order, which a map would only slow down.
bool sweep_adds_floats(const Instr *loop);

#endif

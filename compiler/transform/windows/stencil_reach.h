// Which neighbours a stage of a stencil reads.
#ifndef TD_TRANSFORM_WINDOWS_STENCIL_REACH_H
#define TD_TRANSFORM_WINDOWS_STENCIL_REACH_H

#include "transform/windows/stencil.h"

// Adds the tensors from outside that it reads along the columns. False if one cannot be a grid, or
// if the stage reads where its data say.
bool stage_adopt_grids(Compiler *c, Stencil *s, const Stage *stage);

// Sets the stage's borders and reach, and adds to the stencil's. False if it reads far away, or if
// it treats the columns between its borders differently.
bool stage_find_reach(Algebra *a, Stencil *s, Stage *stage);

// The short way from one place to another that is `apart` from it, which may lead across the ends
// of an axis of that size. NULL unless it is a constant within the widest reach.
const Index *stencil_offset(Algebra *a, const Index *apart, const Index *size);

#endif

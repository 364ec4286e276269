// Tensors on any device: making them, and copying between them. Failures leave a message.
#ifndef TD_RUNTIME_MOVE_H
#define TD_RUNTIME_MOVE_H

#include "runtime/cuda/gpu.h"
#include "runtime/datum.h"

// A dense tensor with unspecified contents. `gpu` is an index, or one of these.
enum { ON_CPU = -1, PAGE_LOCKED = -2 };
Datum *td_datum_like(const Tensor *type, int gpu);

// Makes a tensor whose data is the block's its owner.
void td_datum_own_block(Datum *tensor, GpuBlock *block);

// The block that holds a tensor's elements, or NULL if they lie in other memory.
GpuBlock *td_datum_block(const Datum *tensor);

// Copy between a tensor and dense memory, on any device, that does not overlap it.
bool td_datum_pack(const Datum *from, void *dense);
bool td_datum_unpack(Datum *to, const void *dense);

// A dense copy of a tensor.
Datum *td_datum_copy(const Datum *tensor, int gpu);

// The same tree with each tensor there. One that lies there already is shared, unless it is strided
// and `densely`. Numbers stay as they are.
Datum *td_datum_move(const Datum *tree, int gpu, bool densely);

#endif

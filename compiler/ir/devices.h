// Where a loop's work lies. Unlike a nest, a loop has no placement of its own.
#ifndef TD_IR_DEVICES_H
#define TD_IR_DEVICES_H

#include "ir/ir.h"

// Whether all the tensors that it makes and uses lie on one device, which `*where` then is.
bool instr_has_one_device(const Instr *instr, const Placement **where);

// Whether it has one, and that is a GPU.
bool instr_keeps_to_gpu(const Instr *instr);

#endif

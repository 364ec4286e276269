// What one GPU kernel can do. Its memory is set aside before it starts, and it has no runtime.
#ifndef TD_IR_GPU_LIMITS_H
#define TD_IR_GPU_LIMITS_H

#include "ir/ir.h"

// A kernel keeps at most this many tensors that pass through its updates, branches and loops.
enum { MOST_PASSED_TENSORS = 64 };

// One block does so much work in about the time that launching a kernel takes.
enum { GPU_BLOCK_CYCLES = 400000 };

// Whether the instruction, with all that it holds, can run inside one kernel.
bool gpu_can_run(Algebra *a, const Instr *instr);

// The most that `x` can be, in values from outside `instr`; NULL if nothing bounds it.
const Index *index_upper_bound(Algebra *a, const Index *x, const Instr *instr);

// Whether the nest's steps may write to the update around it at the same time: to different
// elements, or by adding integers, which atomics do with the same result in any order.
bool gpu_writes_commute(Algebra *a, const Instr *nest);
bool gpu_write_is_atomic(Algebra *a, const Instr *write);

#endif

// Branches that give tensors, and whose sides can both run, under masks.
#ifndef TD_SCHEDULE_MASKED_UPDATES_H
#define TD_SCHEDULE_MASKED_UPDATES_H

#include "ir/ir.h"

// Whether it only does light work, and sets single elements of tensors where those lie.
bool branch_updates_in_place(Algebra *a, const Instr *branch);

// The tensor from before the branch whose memory `version` has, or NULL.
const Value *version_origin(const Instr *branch, const Value *version);

#endif

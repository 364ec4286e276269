// Dead code removal.
#ifndef TD_IR_PRUNE_H
#define TD_IR_PRUNE_H

#include "ir/ir.h"

// Removes, in place, the instructions and results that nothing needs. The function must be
// finished.
void ir_prune(Function *f);

#endif

// Listings of the tensor IR, for people.
#ifndef TD_IR_PRINT_H
#define TD_IR_PRINT_H

#include "ir/ir.h"

// The whole function; ends in "\n".
const char *ir_text(const Function *f);

const char *instr_kind_name(InstrKind kind);

#endif

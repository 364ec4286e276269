// The rules that every pass must keep.
#ifndef TD_IR_VERIFY_H
#define TD_IR_VERIFY_H

#include "ir/ir.h"

// Raises an internal error that names `pass` unless `f` is well formed.
void ir_verify(const Function *f, const char *pass);

// How the instruction breaks the rules of a placed function, or NULL.
const char *placement_fault(const Function *f, const Instr *instr);

#endif

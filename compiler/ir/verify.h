// The rules that every pass must keep.
#ifndef TD_IR_VERIFY_H
#define TD_IR_VERIFY_H

#include "ir/ir.h"

// Raises an internal error that names `pass` unless `f` is well formed.
void ir_verify(const Function *f, const char *pass);

#endif

// The two directions in which a derivative is made. Each copies the instructions of its range, with
// the rewriter's `visit` and `pass` its own meanwhile, and binds the results of `derive`.
#ifndef TD_TRANSFORM_GRADIENT_DERIVATIVE_H
#define TD_TRANSFORM_GRADIENT_DERIVATIVE_H

#include "ir/activity.h"
#include "ir/build_gradient.h"
#include "ir/uses.h"
#include "transform/gradient/partials.h"

void derive_forward(Rewriter *r, const Instr *derive);
void derive_in_reverse(Rewriter *r, const Instr *derive, const Uses *uses);

// Copies one block of a rule that has been copied itself. It takes and gives new derivatives: of
// the results and of the arguments, or going forward the other way round. NULL may be given for
// zeros.
ValueList apply_rule(Rewriter *r, const Instr *rule, bool is_forward, ValueList given);

#endif

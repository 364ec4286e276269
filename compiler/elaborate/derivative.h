// What gradient.c and custom_rule.c share: the floats of a tree, which derivatives pair up.
#ifndef TD_ELABORATE_DERIVATIVE_H
#define TD_ELABORATE_DERIVATIVE_H

#include "elaborate/call.h"
#include "ir/build_gradient.h"

// Which leaves count: float tensors, or only those that are in no `buffer` field.
typedef enum { ALL_FLOATS, PARAMETERS } Floats;

ValList float_leaves(Elab *e, const Val *tree, Floats which);
ValueList floats_of(Elab *e, const Val *tree, Floats which);

// The tree with other contents for those leaves. In a derivative, its other tensors are zeros.
const Val *with_floats(Elab *e, const Val *tree, Floats which, ValueList contents);
const Val *as_derivative(Elab *e, const Val *tree, Floats which, ValueList contents);

// What `given` has for each of those leaves of `model`, in their types. `none` stands for zeros,
// and `what` names it in an error.
ValueList floats_like(Elab *e, const Val *given, const Val *model, Floats which, const char *what);

ValueList mark_all(Elab *e, ValueList values, bool stops);

// ir_derive, which fails at the place of anything on the way that has no derivative.
ValueList derive(Elab *e, Derivative d);

const Val *call_with_rule(Elab *e, const Val *wrapper, ValList arguments, const Span *written_at);

#endif

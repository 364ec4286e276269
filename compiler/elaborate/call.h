// Calls, and the functions that the checker itself supplies.
#ifndef TD_ELABORATE_CALL_H
#define TD_ELABORATE_CALL_H

#include "elaborate/internal.h"

// `arguments` has a value for each parameter, NULL for an omitted one, and then any further ones.
typedef const Val *(*BuiltinFunction)(Elab *e, ValList arguments);

enum { MAX_BUILTIN_PARAMETERS = 4 };

struct Builtin {
    const char *name; // NULL ends a table.
    BuiltinFunction run;
    int required;
    const char *parameters[MAX_BUILTIN_PARAMETERS];
    bool takes_more;
};

extern const Builtin core_builtins[], device_builtins[], gradient_builtins[], io_builtins[];

// The module `prim`. PRIMITIVE lists the function prim_NAME.
extern const Builtin primitives[], gradient_primitives[], random_primitives[];
#define PRIMITIVE(name, count, takes_more)                                                         \
    { #name, prim_##name, count, {0 }, takes_more }

const Val *eval_call(Elab *e, const Expr *call);
const Val *call_value(Elab *e, const Val *function, const Val *const *arguments, int count);

// Inlines a function. `arguments` has a value for each parameter, or NULL for its default; those
// that are `inout` are replaced by their last values. `written_at` says where each was written.
const Val *call_function(Elab *e, const Val *function, const Val **arguments,
                         const Span *written_at, FitMode mode);

// The same for any function, and for a wrapper.
const Val *call_paired(Elab *e, const Val *function, ValList arguments, const Span *written_at);
const Val *call_wrapper(Elab *e, const Val *wrapper, ValList arguments, const Span *written_at);

// The arguments as the function's parameters would hold them, with the defaults.
ValList fitted_arguments(Elab *e, const Val *function, ValList arguments, const Span *written_at);

// Whether every parameter's rank, type and list length is written out.
bool stands_alone(Elab *e, const Val *function);

// A device value, from one or from its name.
const Val *as_device(Elab *e, const Val *v);

// `x`, which must lie on `device` if that is given.
const Val *place_on(Elab *e, const Val *x, const Val *device);
const Val *move_tree(Elab *e, const Val *tree, const Val *device);
const Val *pin_memory(Elab *e, const Val *tree);

Shape as_shape(Elab *e, const Val *v);
DType as_dtype(Elab *e, const Val *v);
const Val *convert_explicitly(Elab *e, const Val *v, DType dtype);

// Whether an optional argument is neither omitted nor `none`.
static inline bool is_given(const Val *v) { return v && v->kind != VAL_NONE; }

#endif

// Looking through code before it is compiled.
#ifndef TD_ELABORATE_WALK_H
#define TD_ELABORATE_WALK_H

#include "elaborate/internal.h"

// The names that the code being walked has bound so far, innermost first.
typedef struct Local Local;
struct Local {
    const char *name;
    const Local *outer;
};

// `visit` sees each expression, and says whether to go on into its parts. `assign`, if there is
// one, sees each place that is assigned to. A walker is the first member of its user's own state.
typedef struct Walker Walker;
struct Walker {
    Elab *e;
    bool (*visit)(Walker *w, const Expr *expr, const Local *locals);
    void (*assign)(Walker *w, const Expr *place, const Local *locals);
};

void walk(Walker *w, const Expr *expr, const Local *locals);
const Local *with_local(Elab *e, const Local *locals, const char *name);
const Local *with_pattern(Elab *e, const Local *locals, const Expr *pattern);
bool is_local(const Local *locals, const char *name);

// The first name in `expr` that has no value in the current scope, or NULL.
const Expr *first_unknown_name(Elab *e, const Expr *expr);

// The name at the bottom of `x.a[i]`, or NULL if there is none.
const Expr *place_root(const Expr *expr);

#endif

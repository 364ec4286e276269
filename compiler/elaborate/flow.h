// Branches, loops and the jumps out of them.
#ifndef TD_ELABORATE_FLOW_H
#define TD_ELABORATE_FLOW_H

#include "elaborate/internal.h"

typedef enum { EXIT_CONTINUE, EXIT_BREAK, EXIT_RETURN, EXIT_COUNT } Exit;

// How a stretch of code may end. Each way that is impossible is NULL.
typedef struct {
    const Val *value;         // If it reaches its end.
    Value *exits[EXIT_COUNT]; // Whether it jumped.
    const Val *result;        // What it returns, if it may.
    ValList variables;
} Outcome;

// Compiles `body` and catches its jumps. The variables are left as they were before.
typedef const Val *(*RegionBody)(Elab *e, const void *data);
Outcome run_region(Elab *e, RegionBody body, const void *data);

// Makes a jump that has reached its target an ordinary ending.
void absorb(Outcome *outcome, Exit exit);

// Goes on after a region: gives its value, and passes its jumps on to the enclosing one.
const Val *resume(Elab *e, Outcome outcome);

_Noreturn void jump(Elab *e, Exit exit, const Val *result);

// Compiles one body if `condition` is a constant, and both otherwise.
const Val *branch(Elab *e, const Val *condition, RegionBody yes, RegionBody no, const void *data);

// A value of the type of `v`, in the current block, for a path that never looks at it.
const Val *placeholder(Elab *e, const Val *v);

// Whether two leaves without contents are the same.
bool same_static_value(Elab *e, const Val *a, const Val *b);

// loop.c
void run_for(Elab *e, const Stmt *loop);
void run_while(Elab *e, const Stmt *loop);

// call.c: leaves the current function with `value`, which must fit its result type.
_Noreturn void return_value(Elab *e, const Val *value);

#endif

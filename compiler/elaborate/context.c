// The bounds on compile-time work, and the place that errors point at.
#include "elaborate/message.h"

void enter(Elab *e) {
    if (++e->depth > MAX_EVAL_DEPTH || e->b->block->depth > MAX_BLOCK_DEPTH)
        fail(e, "this is nested too deeply to compile\nrecursion must end at compile time, and so "
                "must a type that holds itself");
    if (e->algebra->value_count - e->b->function->first_id > MAX_VALUES)
        fail(e,
             "this function is too large: with its calls inlined, it has more than %d operations\n"
             "`for i in range(n)` and `while` loop at run time, and `load` reads data",
             MAX_VALUES);
    if (++e->steps > MAX_STEPS)
        fail(e,
             "this takes more than %d steps at compile time\n`for i in range(n)` and `while` "
             "loop at run time; recursion and loops over lists are unrolled",
             MAX_STEPS);
}

Span point_at(Elab *e, Span at) {
    Span before = e->b->at;
    if (at.source && !at.source->is_library) e->b->at = at;
    return before;
}

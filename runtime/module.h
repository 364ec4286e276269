// The inside of td_module and td_function. The JIT and the loader of libraries each put these first
// in structs of their own.
#ifndef TD_RUNTIME_MODULE_H
#define TD_RUNTIME_MODULE_H

#include "runtime/compiled.h"

struct td_function {
    const Description *description; // For its name and its declared types.

    // As td_compiled_call. `*out` has been cleared, and `arguments` can be read.
    td_status (*call)(td_function *function, td_value *const *arguments, int count,
                      td_value *destination, td_value **out);
};

struct td_module {
    const char *name; // For messages.
    int count;
    td_function **functions;
    void (*destroy)(td_module *module);
};

// Refuses a negative count, or a NULL array with a positive one.
td_status td_check_argument_list(td_value *const *arguments, int count);

#endif

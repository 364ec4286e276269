/* The tdc compiler inside a host. It makes modules, whose functions td/runtime.h lists and calls.
 * That header's rules on errors, ownership and threads hold here too.
 *
 * Making a module parses and checks the program. A function becomes machine code at its first call,
 * and again for each new combination of element types, ranks and trees. That code is specialised to
 * the sizes of the first call. When a size is seen to change, the function is compiled once more
 * with that size left open, so any number of row counts costs two compilations. Scalars and strings
 * are run-time values, and never cause one.
 *
 * While one thread compiles, others go on calling whatever is compiled already. */
#ifndef TD_JIT_H
#define TD_JIT_H

#include "runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Options --------------------------------------------------------------------------------- */

/* How to compile. A module copies what it needs, so options may be changed or freed afterwards. Set
 * them from one thread at a time. */
typedef struct td_options td_options;

TD_API td_status td_options_new(td_options **out);
TD_API void td_options_free(td_options *options); /* Accepts NULL. */

/* Where tensors go that the program does not place, as `--device`. The default is the CPU. */
TD_API td_status td_options_set_device(td_options *options, td_device device);

/* The processor to compile for, as `--cpu`. NULL, the default, is this machine's. */
TD_API td_status td_options_set_cpu(td_options *options, const char *name);

/* Fixes a size variable in every function that has it, as `--size`. A call with another value is
 * then refused. */
TD_API td_status td_options_set_size(td_options *options, const char *name, int64_t value);

/* With false, every other size is open from the start, and sizes never cause a compilation. */
TD_API td_status td_options_set_specialize(td_options *options, bool specialize);

/* With false, the disk cache is neither read nor written, as `--no-cache`. */
TD_API td_status td_options_set_cache(td_options *options, bool use_cache);

/* ---- Compiling ------------------------------------------------------------------------------- */

/* Makes a module of the `length` bytes at `source`. Diagnostics call it `name`, and its imports are
 * found beside that path. `name` and `options` may be NULL. Free the module with td_module_free.
 *
 * A faulty program gives TD_ERROR_COMPILE, with the first error of each function in td_last_error()
 * and td_last_diagnostic(). A function whose parameters' types are open is checked at its calls. */
TD_API td_status td_compile_string(const char *name, const char *source, size_t length,
                                   const td_options *options, td_module **out);

/* Likewise for a file. One that cannot be read gives TD_ERROR_FILE. */
TD_API td_status td_compile_file(const char *path, const td_options *options, td_module **out);

/* Does whatever compiling td_call would do for these arguments, and runs nothing. */
TD_API td_status td_function_prepare(td_function *function, td_value *const *arguments, int count);

/* How many versions of the function this module has compiled, or taken from the disk cache. */
TD_API int td_function_compile_count(const td_function *function);

#ifdef __cplusplus
}
#endif

#endif

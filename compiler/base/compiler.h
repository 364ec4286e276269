// The state of one compilation: its memory, its diagnostics, and where an error unwinds to.
#ifndef TD_BASE_COMPILER_H
#define TD_BASE_COMPILER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

typedef struct Compiler Compiler;

// NULL when memory runs out.
Compiler *compiler_new(void);
void compiler_free(Compiler *c);

// Runs `work`. Returns false if it raised an error, which is then the last diagnostic. Calls nest,
// and everything that allocates or raises must run inside one.
bool compiler_try(Compiler *c, void (*work)(void *data), void *data);

// Unwinds to the innermost compiler_try without adding a diagnostic.
_Noreturn void compiler_unwind(Compiler *c);

// Raises the one error that needs no memory. Unlike others, it may not recur, so nothing remembers
// it.
_Noreturn void compiler_exhausted(Compiler *c);

// Has compiler_free call `release`, in reverse order of these calls.
void compiler_defer(Compiler *c, void (*release)(void *data), void *data);

// Zeroed memory that lives as long as the compiler. Never NULL: exhaustion raises an error.
void *compiler_alloc(Compiler *c, size_t bytes);
void *compiler_copy(Compiler *c, const void *data, size_t bytes);
#define NEW(c, T) ((T *)compiler_alloc(c, sizeof(T)))
#define NEW_ARRAY(c, T, count) ((T *)compiler_alloc(c, sizeof(T) * (size_t)(count)))

// Memory, not zeroed, that lives until the next compiler_reuse_scratch.
void *compiler_scratch(Compiler *c, size_t bytes);
void compiler_reuse_scratch(Compiler *c);

#endif

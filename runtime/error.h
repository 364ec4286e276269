// The last error of each thread. A function that fails leaves its message here.
//
// A message starts as a bare sentence, with a hint on an optional second line. Whoever knows where
// in the program it arose then places it, which gives it the form of a compiler's diagnostic.
#ifndef TD_RUNTIME_ERROR_H
#define TD_RUNTIME_ERROR_H

#include <stdbool.h>
#include <stdint.h>

// Never NULL. The text lasts until this thread's next failure.
const char *td_last_error(void);

// Replaces the message, which may itself be among the arguments. Returns false.
bool td_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
bool td_fail_out_of_memory(void);
bool td_fail_allocation(int64_t bytes); // A negative size stands for one that overflowed.

// Places the message: `place` is as "file.td:3:9", and `excerpt` is the marked source line. Either
// may be empty. Returns false.
bool td_error_place(const char *place, const char *excerpt);

// These move a message to another thread. NULL stands for running out of memory.
char *td_error_take(void);
void td_error_restore(char *message);

#endif

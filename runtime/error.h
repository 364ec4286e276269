// The last error of each thread. A function that fails leaves its message here.
//
// A message starts as a bare sentence, with a hint on an optional second line. Whoever knows where
// in the program it arose then places it, which gives it the form of a compiler's diagnostic.
#ifndef TD_RUNTIME_ERROR_H
#define TD_RUNTIME_ERROR_H

#include "runtime/include/td/runtime.h"

// These replace the message, which may itself be among the arguments. Those of type bool return
// false. A failure has a cause if it is the same status wherever it arises, as a lack of memory is.
bool td_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
bool td_fail_as(td_status cause, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool td_fail_out_of_memory(void);
bool td_fail_on_file(const char *verb, const char *path); // With errno's reason.
bool td_fail_allocation(int64_t bytes); // A negative size stands for one that overflowed.

// The cause of a failure in which devices differ. Its status is TD_ERROR_DEVICE.
#define CAUSE_DEVICES_DIFFER ((td_status)(0x100 | TD_ERROR_DEVICE))
td_status td_error_cause(void); // TD_OK if the last failure has none.

// The compiler's errors and generated code's checks carry no cause, so their first words give it.
// `wording` must be the compiler's own, before any of the user's values are put in.
td_status td_cause_of(const char *wording);

// The status of the last failure: its cause, or `otherwise` if it has none.
td_status td_failure(td_status otherwise);

// Fails with a message, and returns the status.
#define TD_REFUSE(status, ...) (td_fail_as(status, __VA_ARGS__), (status))

// Makes a public function refuse a NULL.
#define TD_REQUIRE(pointer)                                                                        \
    if (!(pointer)) return TD_REFUSE(TD_ERROR_ARGUMENT, "%s: `%s` is NULL", __func__, #pointer)

// The same for its `out`, which is then cleared.
#define TD_REQUIRE_OUT(out)                                                                        \
    TD_REQUIRE(out);                                                                               \
    *(out) = NULL

// Places the message: `place` is as "file.td:3:9", and `excerpt` is the marked source line. Either
// may be empty. Returns false.
bool td_error_place(const char *place, const char *excerpt);

// A failure on its way to another thread. A NULL message stands for running out of memory.
typedef struct {
    char *message; // From malloc.
    td_status cause;
} Failure;
Failure td_error_take(void);
void td_error_restore(Failure failure);

#endif

// Each thread's message is a malloc'd string, which every copy of the runtime can reach.
#include "runtime/error.h"

#include "runtime/shared.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

td_status td_error_cause(void) { return (td_status)(uintptr_t)td_local(LOCAL_CAUSE); }

td_status td_cause_of(const char *wording) {
    static const char start[] = "devices differ: ";
    return strncmp(wording, start, sizeof start - 1) == 0 ? CAUSE_DEVICES_DIFFER : TD_OK;
}

td_status td_failure(td_status otherwise) {
    td_status cause = td_error_cause();
    if (cause == CAUSE_DEVICES_DIFFER) return TD_ERROR_DEVICE;
    return cause == TD_OK ? otherwise : cause;
}

const char *td_last_error(void) {
    const char *message = td_local(LOCAL_MESSAGE);
    if (message) return message;
    return td_error_cause() == TD_OK ? "" : "out of memory";
}

Failure td_error_take(void) {
    Failure failure = {td_local(LOCAL_MESSAGE), td_error_cause()};
    free(td_local(LOCAL_DIAGNOSTICS));
    td_set_local(LOCAL_MESSAGE, NULL);
    td_set_local(LOCAL_DIAGNOSTICS, NULL);
    td_set_local(LOCAL_CAUSE, NULL);
    return failure;
}

void td_error_restore(Failure failure) {
    free(td_error_take().message);
    if (!failure.message || !td_set_local(LOCAL_MESSAGE, failure.message)) {
        free(failure.message);
        failure.cause = TD_ERROR_MEMORY;
    }
    td_set_local(LOCAL_CAUSE,
                 (void *)(uintptr_t)failure.cause); // NOLINT(performance-no-int-to-ptr)
}

__attribute__((format(printf, 2, 0))) static void record(td_status cause, const char *format,
                                                         va_list values) {
    char *message;
    if (vasprintf(&message, format, values) < 0) message = NULL;
    td_error_restore((Failure){message, cause});
}

bool td_fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    record(TD_OK, format, values);
    va_end(values);
    return false;
}

bool td_fail_as(td_status cause, const char *format, ...) {
    va_list values;
    va_start(values, format);
    record(cause, format, values);
    va_end(values);
    return false;
}

bool td_fail_out_of_memory(void) {
    td_error_restore((Failure){0});
    return false;
}

bool td_fail_on_file(const char *verb, const char *path) {
    return td_fail_as(errno == ENOMEM ? TD_ERROR_MEMORY : TD_OK, "cannot %s `%s`: %s", verb, path,
                      strerror(errno));
}

bool td_error_place(const char *place, const char *excerpt) {
    const char *message = td_last_error(), *line_end = strchrnul(message, '\n');
    const char *hint = *line_end ? line_end + 1 : "";
    bool is_labelled = !*hint || strncmp(hint, "hint: ", 6) == 0;
    return td_fail_as(td_error_cause(), "%s%serror: %.*s\n%s%s%s%s", place, *place ? ": " : "",
                      (int)(line_end - message), message, excerpt,
                      is_labelled ? "" : "hint: ", hint, *hint ? "\n" : "");
}

bool td_fail_allocation(int64_t bytes) {
    if (bytes < 0)
        return td_fail_as(TD_ERROR_MEMORY,
                          "out of memory: a tensor's size in bytes overflows 64 bits");
    return td_fail_as(TD_ERROR_MEMORY, "out of memory: cannot allocate %lld bytes (%.1f GiB)",
                      (long long)bytes, (double)bytes / (1 << 30));
}

// Each thread's message is a malloc'd string under a pthread key, so that it goes with the thread.
#include "runtime/error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_key_t message_key;
static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static bool have_key;
static _Thread_local bool has_failed;

static void make_key(void) { have_key = pthread_key_create(&message_key, free) == 0; }

static char *current_message(void) {
    pthread_once(&key_once, make_key);
    return have_key ? pthread_getspecific(message_key) : NULL;
}

const char *td_last_error(void) {
    const char *message = current_message();
    if (message) return message;
    return has_failed ? "out of memory" : "";
}

char *td_error_take(void) {
    char *message = current_message();
    if (message) pthread_setspecific(message_key, NULL);
    return message;
}

void td_error_restore(char *message) {
    free(td_error_take());
    has_failed = true;
    if (!have_key || pthread_setspecific(message_key, message) != 0) free(message);
}

bool td_fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    char *message;
    if (vasprintf(&message, format, values) < 0) message = NULL;
    va_end(values);
    td_error_restore(message);
    return false;
}

bool td_fail_out_of_memory(void) {
    td_error_restore(NULL);
    return false;
}

bool td_error_place(const char *place, const char *excerpt) {
    const char *message = td_last_error(), *line_end = strchrnul(message, '\n');
    const char *hint = *line_end ? line_end + 1 : "";
    bool is_labelled = !*hint || strncmp(hint, "hint: ", 6) == 0;
    return td_fail("%s%serror: %.*s\n%s%s%s%s", place, *place ? ": " : "",
                   (int)(line_end - message), message, excerpt, is_labelled ? "" : "hint: ", hint,
                   *hint ? "\n" : "");
}

bool td_fail_allocation(int64_t bytes) {
    if (bytes < 0) return td_fail("out of memory: a tensor's size in bytes overflows 64 bits");
    return td_fail("out of memory: cannot allocate %lld bytes (%.1f GiB)", (long long)bytes,
                   (double)bytes / (1 << 30));
}
